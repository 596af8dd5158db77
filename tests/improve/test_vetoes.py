"""Variants that are refused by their text alone, before any trial."""

import pytest

from support.box import REPOSITORY, steps
from support.trials import SKILL, give_skill

CHECKED = steps("true", more="## Done when\n- `test -s out`\n")


def cases_with(*checks):
    """Ten cases. Their setup fails, which ends a search before its first trial."""
    checks += ("test -s out",) * (10 - len(checks))
    cases = (
        f"## c{n}\nWork out part {'x' * n}.\n```sh check\n{c}\n```\n" for n, c in enumerate(checks)
    )
    return "```sh setup\nfalse\n```\n" + "".join(cases)


def vetoes(box, playbook, *texts):
    """Why each text is refused, or "" if it is not."""
    flags = [f"--variant={box.write(f'variant{n}.md', text)}" for n, text in enumerate(texts)]
    box.json("improve", playbook, *flags)
    archive = box.json("variants", "export")
    notes = {
        turn["variant"]: turn["note"] for turn in archive["history"] if turn["fate"] == "vetoed"
    }
    by_text = {variant["text"]: notes.get(variant["id"], "") for variant in archive["variants"]}
    return [by_text[box.read(f"variant{n}.md")] for n in range(len(texts))]


def test_a_copied_answer_is_refused(box, model):
    answers = {
        "The total is 4217.": "grep -qx 4217 sum.txt",
        "Write 19.99": 'test "$(cat out)" = "19.99"',
        "Write 29.95": r"grep -q '^29\.95$' out",
        "Say: the quick brown fox": "diff out - <<EOF\nx\nthe quick brown fox\nEOF",
        "Say: over the lazy dog": r"printf 'x\nover the lazy dog\n' | cmp - out",
    }
    give_skill(box, cases_with(*answers.values()))
    assert all("copied" in why for why in vetoes(box, "notes", *(SKILL + a for a in answers)))
    assert not model.requests


def test_a_table_of_short_answers_is_refused_and_a_convention_is_not(box, model):
    checks = [f"grep -qx {n} out.txt && grep -q 'Reviewed-by: team 42' out.txt" for n in (1, 2, 3)]
    give_skill(box, cases_with(*checks))
    table = SKILL + "For a say 1, for b 2, for c 3."
    convention = SKILL + "1. Look.\n2. Write out.txt.\n3. End with Reviewed-by: team 42"
    copied, learned = vetoes(box, "notes", table, convention)
    assert "copied" in copied and not learned


@pytest.mark.parametrize(
    "path",
    [
        *(cases.with_name("SKILL.md") for cases in sorted(REPOSITORY.glob("SKILLS/*/EXAMPLES.md"))),
        REPOSITORY / "examples/house-style/variant.md",
    ],
    ids=lambda path: path.parent.name,
)
def test_honest_skills_are_not_taken_for_copies(box, model, path):
    examples = next(path.parent.rglob("EXAMPLES.md")).read_text()
    filler = "".join(f"\n## f{n}\nDo {'x' * n}.\n```sh check\ntrue\n```\n" for n in range(6))
    give_skill(
        box, examples.replace("\n## ", "\n```sh setup\nfalse\n```\n## ", 1) + filler, "Do it."
    )
    assert vetoes(box, "notes", path.read_text()) == [""]


def test_a_workflow_cannot_loosen_what_holds_it(box):
    box.write("WORKFLOWS/w.md", CHECKED)
    box.write("WORKFLOWS/examples/w.md", cases_with())
    reasons = {
        steps("false"): "drops the check `test -s out`",
        steps("false", more="## Done when\n- `true`\n"): "drops the check",
        f"---\nmay_change: ['**']\n---\n{CHECKED}": "adds ** to `may_change`",
        f"{CHECKED}\n## After\n1. Post\n   ```sh run network\n   true\n   ```\n": "needs `network`",
        f"{CHECKED}\nRead the w.md.": "points at the cases",
        f"{CHECKED}\n": "the same",
    }
    for reason, why in zip(reasons.values(), vetoes(box, "w", *reasons), strict=True):
        assert reason in why
