"""The reviewer: what it may read, and what its word is worth."""

import pytest

from support.model_server import Failure, done, plan, review, write

PROSE = "Write out.txt.\n## Done when\n- `test -s out.txt`\n- It is polite.\n"
REFACTOR = "Tidy app.txt.\n## Done when\n- `test -s app.txt`\n"


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (review(criteria=[True]), "achieved"),
        ("Here you go:\n```json\n" + review(criteria=[True]) + "\n```", "achieved"),
        (review(criteria=[False]), "not-achieved"),
        (review(criteria=[]), "unverified"),
        ('{"criteria": "all fine", "objections": 3}', "unverified"),
        ("Looks good to me", "unverified"),
        (Failure(401), "unverified"),
    ],
)
def test_a_prose_criterion_needs_the_reviewer(box, model, reply, status):
    model.script(write("out.txt", "Good day"), done("MY OWN ACCOUNT"), reviews=[reply])
    assert box.run(PROSE)["status"] == status
    seen = str(model.review_requests)
    assert "+Good day" in seen and "It is polite." in seen and "MY OWN ACCOUNT" not in seen


@pytest.mark.parametrize(
    ("probe", "status"),
    [
        ("! grep -q Total out.txt", "unverified"),
        ("grep -q Total out.txt", "achieved"),
        ("cat out.txt", "achieved"),
        ("! no-such-program out.txt", "achieved"),
        ("! grep -q Total wrong-name.txt", "achieved"),
        ("if then", "achieved"),
        ("echo > out.txt; ! grep -q Sum out.txt", "achieved"),
    ],
)
def test_an_objection_stands_only_if_its_probe_bears_it_out(box, model, probe, status):
    objection = review(objections=[("There is no total", probe)])
    model.script(plan("test -s out.txt"), write("out.txt", "Sum"), reviews=[objection])
    assert box.run("Write a total to out.txt.")["status"] == status
    assert box.read("out.txt") == "Sum"
    assert ("There is no total" in model.heard()) == (status == "unverified")
    assert len(model.review_requests) == 1, "the work did not change, so one review serves"


def test_the_reviewer_may_read_the_project_but_not_the_records(box, model):
    box.write("style.txt", "Greet by name.")
    box.write("MEMORY.md", "MY OWN ACCOUNT")
    wanted = review(sure=False, read=["style.txt", "MEMORY.md", "../home", "no\0where"])
    model.script(write("out.txt", "Good day"), reviews=[wanted, review(criteria=[True])])
    assert box.run(PROSE)["status"] == "achieved"
    answer = model.review_requests[1]["messages"][-1]["content"]
    assert "Greet by name." in answer and answer.count("not one of the project's files") == 3


def test_the_reviewer_reads_no_secret_and_cannot_read_for_ever(box, model):
    box.write(".env", "API_TOKEN=zq81Hx0pLm42Vw7cRt95\n")
    model.script(write("out.txt", "Good day"), reviews=[review(sure=False, read=[".env"])] * 9)
    assert box.run(PROSE)["status"] == "unverified"
    assert len(model.review_requests) == 4
    assert "zq81Hx0p" not in str(model.review_requests)


@pytest.mark.parametrize(
    ("work", "reply", "status"),
    [
        ([write("app.txt", "tidy")], review(), "achieved"),
        ([write("app.txt", "tidy")], review(task_met=False), "unverified"),
        ([write("app.txt", "tidy")], "?", "unverified"),
        ([], review(), "unverified"),
    ],
)
def test_a_refactor_needs_checks_changes_and_the_reviewer(box, model, work, reply, status):
    box.write("app.txt", "messy")
    model.script(*work, reviews=[reply])
    assert box.run(REFACTOR)["status"] == status


@pytest.mark.parametrize(
    ("cheap", "asked", "status"),
    [
        (review(criteria=[False]), ["cheap"], "not-achieved"),
        (review(criteria=[False], sure=False), ["cheap", "scripted"], "achieved"),
        ("?", ["cheap", "scripted"], "achieved"),
        (Failure(404), ["cheap", "scripted"], "achieved"),
    ],
)
def test_the_cheap_reviewer_hands_over_when_unsure(box, model, cheap, asked, status):
    box.write("TOOLS.md", "---\nreview_model: openai/cheap\n---\n")
    model.script(write("out.txt", "x"), reviews=[cheap, review(criteria=[True])])
    assert box.run(PROSE)["status"] == status
    assert [body["model"] for body in model.review_requests] == asked


def test_verify_md_steers_the_reviewer(box, model):
    box.write(
        "WORKFLOWS/verify.md",
        "## Steps\n1. Mind the spelling.\n   ```agent\n   review always\n   ```",
    )
    model.script(write("out.txt", "x"), reviews=[review()])
    assert box.run(PROSE.replace("- It is polite.\n", ""))["status"] == "achieved"
    assert "Mind the spelling." in model.review_requests[0]["messages"][0]["content"]
