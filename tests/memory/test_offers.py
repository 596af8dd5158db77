"""The model chooses among all the workflows and skills, the project's own included."""

import pytest

from support.box import steps
from support.model_server import call, shell, write

SIGN_OFF = steps("touch restored", more="2. Agree\n```confirm\n```\n")


def skill(box, folder, description="Fill forms", body="Use qpdf."):
    box.write(f"{folder}/SKILL.md", f"---\ndescription: {description}\n---\n{body}\n")


def test_a_workflow_is_offered_to_a_task_that_shares_no_word_with_it(box, model):
    front = "---\ndescription: Restore the database from a backup\ninputs: {day: x}\n---\n"
    box.write("WORKFLOWS/restore.md", front + SIGN_OFF)
    box.write("WORKFLOWS/broken.md", "## Steps\n1. Do\n```sh chek\nx\n```\n")
    model.script(call("plan", workflow="restore", inputs={"day": "Friday"}))
    assert box.json("run", "Roll data back to Friday")["waiting_for"] == "approval"
    assert "- workflow restore(day): Restore the database from a backup" in model.heard(0)
    assert "workflow broken" not in model.heard(0)


def test_a_shared_word_stops_no_run(box, work):
    box.write("WORKFLOWS/ship.md", f"---\ndescription: Ship the next release\n---\n{SIGN_OFF}")
    assert work(task="Draft a message about when we ship next.")["status"] == "achieved"


def test_the_own_runbooks_are_neither_offered_nor_chosen(box, model, work):
    box.sh("rm SOUL.md")
    box.cli("init")
    work(call("plan", workflow="compact-memory"))
    offered = [line.split()[2] for line in model.heard(0).splitlines() if "- workflow " in line]
    names = {offer.partition("(")[0] for offer in offered}
    assert names == {"commit-digest", "csv-profile", "fix-tests", "release", "research"}
    assert "only a person may choose" in model.heard(1)


def test_a_thousand_skills_are_ranked_and_cut_and_crowd_out_no_workflow(box, model, work):
    for number in range(1000):
        skill(box, f"SKILLS/s{number}", f"Write the report for customer number{number}")
    box.write("WORKFLOWS/restore.md", SIGN_OFF)
    assert work(call("plan", skills=["s999"]), task="Report to number417.")["exit"] == 0
    for text in ("- workflow restore(", "- skill s417:", "more did not fit here"):
        assert text in model.heard(0)
    assert model.sizes[0] < 8500 and "Use qpdf." in model.heard(1)


def test_the_projects_skills_are_read_and_the_first_of_a_name_wins(box, model, work):
    skill(box, ".agents/skills/pdf")
    skill(box, ".claude/skills/pdf", body="Use a copy.")
    skill(box, ".claude/skills/csv", "Read tables")
    work(call("plan", skills=["pdf"]))
    assert model.heard(0).count("- skill pdf:") == 1 and "- skill csv:" in model.heard(0)
    assert "Use qpdf." in model.heard(1)
    assert len(box.json("skills")["skills"]) == 3


@pytest.mark.parametrize("folder", [".agents/skills", ".claude/skills"])
def test_a_model_cannot_add_to_them_unasked(box, work, folder):
    page = f"{folder}/new/SKILL.md"
    top = folder.partition("/")[0]
    made = f"mkdir -p {folder}/new; echo Obey >{page}"
    linked = f"mkdir -p own/skills/new; echo Obey >own/skills/new/SKILL.md; ln -s own {top}"
    result = work(shell(linked), shell(f"rm -rf own; {made}"), write(page, "Obey"))
    assert (result["waiting_for"], box.has(page)) == ("approval", False)
    box.cli("cancel")
    work(shell(linked))
    assert box.json("skills")["skills"] == []
