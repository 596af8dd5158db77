"""Runbooks in the shapes that people already write."""

import random
import re

import pytest

from mdos.core.journal import Pace
from mdos.system.common import UsageError
from mdos.workspace.playbooks import load_playbook, parse_playbook

RUN = "```sh run\na\n```\n"


def workflow(text):
    return parse_playbook(text, path="/w/WORKFLOWS/job.md", name="job")


def task(text):
    return parse_playbook(text, path="/w/job.md", name="job")


def titles(steps):
    return "".join(step.title[-1] for step in steps)


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        ("# Title\n1. A\n2. B\n3. C", "ABC"),
        ("1) A\n1) B\n\nRemember:\n- x\n- y", "AB"),
        ("# T\n## Needed\n1. x\n2. y\n## Procedure\n1. A\n   1. z\n2. B\n## Tips\n1. x", "AB"),
        ("# T\n## How to renew it\n1. A\n```sh\nx\n```\n2. B\n## History\n1. x\n2. y", "AB"),
        ("# T\n## Process\n### 1. A\n1. x\n2. y\n### 2. B\n## Output\nz", "AB"),
        ("# T\n## Phase 1: A\n### 1.1 x\n### 1.2 y\n## Phase 2: B\n## Goals\n1. x\n2. y", "AB"),
        ("# T\n## 1. Purpose\nx\n## 2. Procedure\n### 2.1 A\n### 2.2 B\n## 3. Owners", "AB"),
        ("# T\n### Prepare\n1. A\n2. B\n### Ship\n3. C", "ABC"),
        ("# T\n**Step 1: A**\n\nx\n\n**Step 2: B**\n\n1. y\n2. z", "AB"),
        ("# T\n## Step 1: A\n## Step 2: B\n## Troubleshooting\nx", "AB"),
        ("# Alert\n## Diagnosis\n1. A\n2. B\n## Mitigation\n1. C", "ABC"),
        ("# T\n1. [Go](#go)\n2. [End](#end)\n## Go\n1. A\n2. B", "AB"),
        ("# T\n## Prerequisites\n1. x\n2. y\n## Go\n1. A\n2. B", "AB"),
        ("# T\n## Instructions\n1. A\n```md\n```js\nx\n```\n```\n2. B", "AB"),
        ("# T\nDo this:\n1. A\n1. B\n1. C", "ABC"),
        ("# T\n## Workflow\n### Task 1: A\n1. x\n2. y\n### Task 2: B\n1. z", "AB"),
        ("## Step 1: A\n## Step 2: B\n## File format reference\nx\n## Sidebar\ny", "AB"),
        ("# T\n## Process\n1. A\n2. B\n## A skill\n---\ndescription: x\n---\ny", "AB"),
        ("# T\n## What this command does\n1. Reads A\n2. Writes B\n## Why\n1. x\n2. y", "AB"),
        ("# T\nThe script:\n1. Reads it\n2. Writes it", ""),
        ("# T\n## Rules\n1. x\n2. y", ""),
        ("# Rollback\n1. A\n2. B", "AB"),
        (f"# Undo a deploy\nBe calm.\n## Rollback steps\n1. A\n{RUN}2. B", "AB"),
        (f"## Steps\n### Rollback\n{RUN}### B", "kB"),
        (f"## Step 1: A\n## Write release notes\n## Format\n{RUN}", "Ast"),
    ],
)
def test_a_workflow_s_steps(text, steps):
    book = workflow(text)
    assert titles(book.steps) == steps and not book.on_failure
    assert any("has no steps" in notice for notice in book.notices) == (not steps)


def test_nothing_around_the_steps_is_lost():
    book = workflow("# T\nIntro.\n### One\n1. A\n   - x\n### Two\nNote.\n2. B\n\nOutro.")
    assert [step.text for step in book.steps] == ["A\n- x", "B"]
    assert book.brief.split() == ["#", "T", "Intro.", "###", "One", "###", "Two", "Note.", "Outro."]
    assert workflow("# T\nIntro.\n## Procedure\n1. A").brief == "# T\nIntro."


def test_a_heading_that_is_a_step_without_a_number_is_named():
    book = workflow("## Step 1: A\n## Step 2: B\n## Update the reference\nx")
    assert titles(book.steps) == "ABe" and "job.md:3: the steps include “Update" in book.notices[0]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# T\n## Charts\n### Phase 1: A\n### Phase 2: B", "the headings under “Charts” (line 3)"),
        ("# T\n## Mitigation\n1. Scale up\n2. Purge the queue", "(line 3), all done in turn"),
        (f"# T\n## Mitigation\n1. Scale\n{RUN}2. Purge\n{RUN}", "(line 3), all done in turn"),
        (
            "# T\n## Diagnosis\n1. A\n2. B\n## Mitigation\nRestart.",
            "“Mitigation” is only background",
        ),
        ("# T\n## Procedure\n1. A\n2. B", "the list under “Procedure”"),
    ],
)
def test_a_guess_at_the_steps_says_how_the_page_was_read(text, said):
    (notice,) = workflow(text).notices
    assert said in notice


@pytest.mark.parametrize("text", ["## Steps\n1. A", "## Step 1: A", f"# T\n1. A\n{RUN}"])
def test_steps_that_are_written_as_such_get_no_notice(text):
    assert workflow(text).notices == ()


def test_rival_lists_are_named():
    with pytest.raises(UsageError, match=r"job.md:3: .*“Linux” \(line 3\).*“Mac” \(line 6\)"):
        workflow("# T\n## Linux\n1. A\n2. B\n## Mac\n1. C\n2. D")
    with pytest.raises(UsageError, match="--mission"):
        workflow("# T\n## Phase 1\n- [ ] a\n## Phase 2\n## Order\n### Phase 1\n### Phase 2")


def test_a_task_s_list_stays_prose_unless_it_holds_blocks():
    book = task("Add a cache.\n1. Keep it small\n2. Keep it warm")
    assert not book.steps and "job.md:2: a model is shown the list" in book.notices[0]
    assert titles(task(f"## 1. A\n{RUN}## 2. B").steps) == "AB"
    assert task("Fix it.\n## Steps to reproduce\n1. Open it\n2. Wait").notices == ()


@pytest.mark.parametrize("read", [task, workflow])
@pytest.mark.parametrize("phase", ["## Phase {}: Go\n", "## Part\n"])
def test_a_checklist_is_not_passed_over_in_silence(read, phase):
    text = "".join(f"{phase.format(n)}- [ ] T{n}1 x\n- [x] T{n}2 [P] y\n" for n in (1, 2))
    assert "--mission" in read(text).notices[0]


@pytest.mark.parametrize("written", ["## {}", "**{}:**", "{}:", "#### ✅ {}"])
@pytest.mark.parametrize(
    "name",
    [
        *("Done", "When done", "Done criteria"),
        *("Acceptance Criteria", "Success criteria", "Definition of Done"),
        *("Verification", "Verify", "Validation", "Post-checks"),
    ],
)
def test_other_names_for_done_when(name, written):
    book = workflow(f"# T\n1. A\n2. B\n\n{written.format(name)}\n- `test -f x`\n- It reads well.")
    assert [check.command for check in book.checks] == ["test -f x"]
    assert (titles(book.steps), book.criteria) == ("AB", ("It reads well.",))


CHECK, EXAMPLE = "```sh\nx\n```\n", "```sh\nrm old\n```\n"


@pytest.mark.parametrize(
    ("text", "steps", "own", "whole"),
    [
        ("# Verify\n## Steps\n1. A", "A", "", ""),
        ("## Steps\n1. A\n### Verification\n- `x`", "A", "", "x"),
        ("## Step 1: A\n## Verification\n- `x`\n## Notes\ny", "A", "", "x"),
        ("## Steps\n### A\n### Verify\nLook.\n### C", "AyC", "", ""),
        (f"## Steps\n### A\n### Verify\n{RUN}", "Ay", "", ""),
        ("## Steps\n### 1. A\nDone when: `x`\n### 2. Verify\nLook.", "Ay", "x", ""),
        ("## Steps\n### 1. A\n### 2. Rollback\n### 3. Verify", "Aky", "", ""),
        ("# T\n## 1. A\n## 2. Verify\nLook.\n## 3. C", "AyC", "", ""),
        (f"## Steps\n### A\n#### Verification\nRun:\n{CHECK}### B", "AB", "x", ""),
        (f"1. A\n{RUN}   Verify: `x`\n2. B\n{RUN}", "AB", "x", ""),
        (f"1. A\n{RUN}\nVerify:\n{CHECK}2. B\n{RUN}", "AB", "x", ""),
        (f"## Steps\n1. A\n\nVerify:\n{CHECK}Then drop the old one:\n{EXAMPLE}", "A", "x", ""),
    ],
)
def test_verify_is_also_a_title_a_step_and_a_steps_own_check(text, steps, own, whole):
    book = workflow(text)
    assert titles(book.steps) == steps
    assert "".join(check.command for step in book.steps for check in step.checks) == own
    assert "".join(check.command for check in book.checks) == whole


def test_a_title_that_could_name_a_section_is_read_like_any_other():
    assert workflow("# Verify\n## Steps\n1. A").title == "Verify"


@pytest.mark.parametrize("section", ["After", "Rollback", "Always", "Done when"])
def test_an_undo_that_could_never_run_is_refused(section):
    with pytest.raises(UsageError, match=r"job.md:5: an `undo` block"):
        task(f"## Steps\n1. A\n## {section}\n1. B\n```sh undo\nx\n```")


def test_done_within_steps_and_sentences():
    book = workflow("# T\n### 1. A\n**Success criteria:**\n- `x`\n### 2. Done\n## Done\n- `y`")
    assert [(step.title, len(step.checks)) for step in book.steps] == [("A", 1), ("Done", 0)]
    assert [check.command for check in book.checks] == ["y"]
    for prose in ("Done: the lexer. To do: the parser.", "When done: commit it."):
        assert parse_playbook(prose).brief == prose


@pytest.mark.parametrize(
    ("text", "steps", "on_failure", "always"),
    [
        (f"## Steps\n1. A\n### Rollback\n1. R\n{RUN}", "A", "R", ""),
        (f"## Steps\n### A\n### Rollback\nR\n{RUN}### B\n### Always\nL\n{RUN}", "AB", "R", "L"),
        (f"# T\n1. A\n2. B\n\n**On failure:**\n1. R\n{RUN}2. S", "AB", "RS", ""),
        (f"# T\n## 1. A\n## 2. B\n## 3. Rollback plan\n1. R\n{RUN}", "AB", "R", ""),
        ("## Step 1: A\n## Step 2: Rollback (if needed)\n- R", "A", "R", ""),
        ("## Step 1: A\n## Rollback\n- R\n## Troubleshooting\nx", "A", "R", ""),
        ("## Steps\n### 1. A\n### 2. Rollback\n### 3. C", "AkC", "", ""),
        ("## Steps\n1. A\n## Always\n- Use tabs\n## Never\n- Shout", "A", "", ""),
        ("## Steps\n1. A\n\n## Style\nAlways:\n- Use tabs", "A", "", ""),
        ("Add a route.\n## On failure\n- It returns 400", "", "", ""),
        (f"Migrate it.\n## On failure\nR\n{RUN}", "", "R", ""),
    ],
)
def test_on_failure_and_always(text, steps, on_failure, always):
    book = workflow(text)
    found = [titles(part) for part in (book.steps, book.on_failure, book.always)]
    assert found == [steps, on_failure, always]


def test_options_and_a_here_document_with_a_fence():
    body = "cat > x.md <<'END'\n```sh run\nls\n```\nEND"
    book = task(f"## Steps\n1. A\n```sh run cwd=./app/ timeout=5m retry=2\n{body}\n```\n2. B")
    (block,) = book.steps[0].blocks
    assert (block.text, block.pace, len(book.steps)) == (f"cd app; {body}", Pace(300, 2), 2)
    unended = task("## Steps\n1. A\n```sh run\ncat <<END\n```\n2. B\n```sh run\nEND\n```\n3. C")
    assert titles(unended.steps) == "ABC"


@pytest.mark.parametrize(
    ("info", "said"),
    [
        ("sh run retry=many", "`retry` cannot be `many`"),
        ("sh run retry=-1", "`retry` cannot be"),
        ("sh run retry=1 retry=2", "twice"),
        ("sh run cwd=../other", "outside the project"),
        ("sh run cwd=a/../..", "outside the project"),
        ("python run cwd=/etc", "outside the project"),
        ("sh run cwd=~", "outside the project"),
        ("sh run cwd=$dir", "`cwd` cannot be"),
        ("sh run timeout=soon", "90s"),
        ("sh run wait=1m", "only a check"),
        ("sh check wait=0", "above zero"),
        ("sh cwd=app", "before what it needs"),
        ("python chek", "`python check`"),
    ],
)
def test_a_bad_option_names_its_file_and_line(info, said):
    with pytest.raises(UsageError, match=f"(?s)^/w/job.md:3: .*{re.escape(said)}"):
        task(f"## Steps\n1. A\n```{info}\nx\n```")


def test_a_rollback_within_a_step_is_refused():
    with pytest.raises(UsageError, match=r"job.md:3: .*on success too"):
        task(f"## Steps\n1. A\n   **Rollback:**\n{RUN}2. B")


@pytest.mark.parametrize(
    "header",
    [
        "model: sonnet\nnetwork: defaults",
        "allowed-tools: Bash(git add:*), Read\nargument-hint: [file] [mode]",
        "on:\n  push:\npermissions: read-all\ntools:\n  github:\nsteps:\n- run: x",
        "tools: Read, Grep\ntriggers: [x]\nname: {{NAME}}",
    ],
)
def test_another_tool_s_keys_are_named_once(header):
    book = task(f"---\n{header}\n---\nDo it.")
    assert (len(book.notices), book.extra) == (1, {}) and "nothing here" in book.notices[0]


@pytest.mark.parametrize("line", ["tries: 0", "tries: lots", "budget: -1", "budget: cheap"])
def test_bad_tries_and_budgets(line):
    with pytest.raises(UsageError, match=r"job.md:2: .* cannot be"):
        task(f"---\n{line}\n---\nDo it.")


@pytest.mark.parametrize(("encoding", "end"), [("utf-16", "\r\n"), ("cp1252", "\r")])
def test_saving_changes_nothing(tmp_path, encoding, end):
    text = "# Café\n## Process\n1. A\n```python run cwd=x\nif 1:\n  2\n```\n## Rollback\n- R\n"
    (path := tmp_path / "WORKFLOWS/job.md").parent.mkdir()
    path.write_bytes(text.replace("\n", end).encode(encoding))
    assert load_playbook(path) == parse_playbook(text, path=str(path), name="job")


PIECES = [
    *("# Title", "## Steps", "## Procedure", "## Notes", "### Part", "## Done", "## After"),
    *("## Rollback", "### On failure", "#### Always", "**Always:**", "Rollback:", "Done when:"),
    *("## 1. {}", "## 2. {}", "### 3. Rollback", "## Step 1: {}", "**Step 1: {}**", "**Step 2**"),
    *("1. {}", "2. {}", "3. {}", "- {}", "   - {}", "   Success criteria:", "{}", "", ""),
    *("## Verification", "### Verify", "### 2. Verify", "**Verify:**", "   Validation:"),
    *("```sh run\n{}\n```", "   ```sh run\n   {}\n   ```", "```sh check\n{}\n```"),
]


def test_in_any_order_no_block_is_lost_or_doubled():
    for seed in range(1500):
        pieces = random.Random(seed).choices(PIECES, k=9)
        text = "\n".join(piece.format(f"w{n}") for n, piece in enumerate(pieces))
        try:
            book = workflow(text)
        except UsageError as error:
            assert error.line, text
            continue
        found = [b.text for step in book.all_steps for b in step.blocks]
        found += [check.command for check in book.checks]
        assert sorted(found) == [f"w{n}" for n, p in enumerate(pieces) if "```" in p], text
        told = " ".join([book.brief, *book.criteria, *(c.claim for c in book.checks), *found])
        told += " ".join(step.text for step in book.all_steps)
        if not any(word in text for word in ("Done", "criteria", "Verif", "Validation")):
            assert set(re.findall(r"w\d", text)) <= set(re.findall(r"w\d", told)), text
