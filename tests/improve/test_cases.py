import pytest

from support.box import steps
from support.model_server import done, review, shell
from support.trials import give_skill, in_every_trial, word_case

CASES = """\
---
may_change: [tests/*]
---
# Examples

Prose for people.

```sh setup
mkdir tests; echo 1 > tests/test_a.py
```

## Sum a column

Add up `n` in data.csv, as in:

```sh
## not a heading
```

```inputs
column=n
```

```sh setup
printf 'n\\n1\\n2\\n' > data.csv
```

```sh check
grep -qx "$column 3" sum.txt
```

```rubric
- It shows its working.
- It is short.
```

## Be brief

Shorten README.md.

```sh score
test -d tests && echo 0.5
```
"""
ONE = "## A\n\nDo it.\n\n```sh check\ntrue\n```\n"


def test_a_case_is_its_prose_and_its_blocks(box, model):
    give_skill(box, CASES)
    total = shell("echo $column $(($(tail -n+2 data.csv | paste -sd+))) > sum.txt")
    in_every_trial(model, total, shell("echo 2 > tests/test_a.py"))
    model.reviews = [review(criteria=[True, True])]
    report = box.json("eval", "notes", "--trials", 1)
    assert [(c["name"], c["score"]) for c in report["cases"]] == [
        ("Sum a column", 1),
        ("Be brief", 0.5),
    ]
    assert "data.csv, as in:\n\n```sh\n## not a heading\n```" in model.heard(0)
    assert "It is short." in str(model.review_requests) and "It is short." not in model.heard(0)


def test_how_the_file_was_typed_or_saved_changes_nothing(box):
    """A plain copy of the last case is refused only if the two were read alike."""
    box.write("WORKFLOWS/w.md", steps("true"))
    text = CASES + CASES[CASES.index("## Be brief") :].replace("Be brief", "Again")
    for data in [
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        text.rstrip().encode(),
        text.replace("\n## S", "\n### S")
        .replace("\n## B", "\n### B")
        .replace("## A", "### A")
        .encode(),
        text.replace("## Be brief", "##**Be brief**:").encode(),
        text.replace("sh setup", "Bash  Setup").replace("sh score", "shell SCORE", 1).encode(),
    ]:
        (box.root / "c.md").write_bytes(data)
        assert "repeats the case on line 37" in box.json("eval", "w", "--cases", "c.md")["message"]


@pytest.mark.parametrize(
    ("text", "line", "fix"),
    [
        (ONE + "```sh setpu\nx\n```\n", 8, "`sh setup`"),
        (ONE + "```sh chek\nx\n```\n", 8, "`sh check`"),
        (ONE + "```score\nx\n```\n", 8, "`sh score`"),
        (ONE + "```rubrik\nx\n```\n", 8, "`rubric`"),
        (ONE + "```sh run\nx\n```\n", 8, "sh setup"),
        (ONE + "```sh check network\nx\n```\n", 8, "beyond the sandbox"),
        (ONE + "```sh setup\nx\n", 8, "end it"),
        (ONE + "```\nsh setup\nx\n```\n", 8, "same line"),
        (ONE + "```inputs\nNot One\n```\n", 9, "name=value"),
        (ONE + "\n### Done when\n\n- `test -f secret`\n", 9, "`sh check`"),
        (ONE + "\n**Rubric:** it rhymes\n", 9, "`rubric`"),
        (ONE + "## B\n\nOnly prose.\n", 8, "add a `sh check`"),
        (ONE + ONE.replace("## A", "## B"), 8, "no new evidence"),
        (ONE + ONE.replace("true", "false"), 8, "rename"),
        (ONE + ONE.replace("## A", "### B"), 8, "`##` heading"),
        ("```sh check\ntrue\n```\n" + ONE, 1, "`##` heading"),
        (ONE + "```from\ncommit --all\n```\n", 8, "the commit's id"),
        ("Nothing yet.\n", 0, "`##` heading"),
    ],
)
def test_a_mistake_names_its_line_and_the_fix(box, text, line, fix):
    box.write("c.md", text)
    result = box.json("eval", "soul", "--cases", "c.md")
    place, _, advice = result["message"].partition("fix:")
    assert result["exit"] == 2 and (f"c.md:{line}: " if line else "c.md: ") in place
    assert fix in advice


def test_a_past_run_becomes_a_case_that_needs_nothing_else(box, model):
    give_skill(box, word_case("hush"))
    box.write("in/a b.txt", "```\n\tEOF $HOME\n## x\n")
    box.write("tool.sh", "echo hi\n").chmod(0o755)
    box.write(".env", "TOKEN=not-for-cases\n")
    (box.root / "blob").write_bytes(b"\0\xff\r\n")
    box.commit()
    box.sh("echo ignored.db >> .gitignore; echo PRIVATE ROWS > ignored.db")
    digest = box.sh("cat in/* blob | cksum").strip()
    work = shell("test -x tool.sh && git log >/dev/null && cat in/* blob | cksum > out.txt")
    model.script(work, done())
    run = box.run(
        f"# Sum\n\nSum the files.\n\n## Done when\n\n- `grep -qx '{digest}' out.txt`\n",
        "--may-change=old/*",
    )
    assert run["status"] == "achieved"

    box.sh("cd SKILLS; mv notes/EXAMPLES.md shared.md; ln -s ../shared.md notes/EXAMPLES.md")
    added = box.json("eval", "notes", "--add-run", run["run"])
    assert "free to change old/*" in added["message"]
    text = box.read("SKILLS/shared.md")
    assert (text.count("hush"), text.count(digest), "not-for-cases" in text) == (3, 1, False)
    assert "PRIVATE" not in text and "tool.sh" not in text
    assert box.json("eval", "notes", "--add-run", run["run"])["exit"] == 2

    box.sh("rm -r in blob tool.sh ~/.local/state/mdos/objects")
    in_every_trial(model, shell("cat .env"), work)
    model.requests.clear()
    report = box.json("eval", "notes", "--trials", 1)
    assert [(c["name"], c["passes"]) for c in report["cases"]][1] == (added["case"], 1)
    assert "No such file" in model.heard()
    box.sh("rm -r ~/.local/state/mdos/cases")
    report = box.json("eval", "notes", "--trials", 1)
    assert len(report["cases"]) == 1 and "not on this machine" in report["skipped"][0]["cause"]
