import pytest

from support.starter import add_workflow, printed, run_workflow


@pytest.fixture
def box(box, tmp_path):
    remote = tmp_path / "remote.git"
    add_workflow(box, "release")
    box.write("TOOLS.md", f"---\nwritable: [{remote}]\n---\n")
    box.commit()
    box.sh(f"git init -q --bare {remote} && git remote add origin {remote}")
    return box


def test_one_sign_off_tags_and_pushes(box):
    box.sh("git tag v1.0 && git commit -q --allow-empty -m 'Add the parser'")
    waiting = run_workflow(box, "release", version="v1.10")
    assert (waiting["status"], waiting["waiting_for"]) == ("waiting", "approval")
    assert box.sh("git ls-remote origin && git tag") == "v1.0\n"

    assert box.json("approve")["status"] == "achieved"
    assert box.sh("git -C ../remote.git rev-parse 'v1.10^{}' main") == box.sh(
        "git rev-parse HEAD HEAD"
    )
    notes = box.sh("git -C ../remote.git tag -n9 -l v1.10")
    assert "Add the parser" in notes and "start" not in notes
    assert box.sh("git status --short") == ""


@pytest.mark.parametrize(
    ("meanwhile", "answer"), [("true", "deny"), ("git commit -q --allow-empty -m x", "approve")]
)
def test_nothing_is_pushed_that_was_not_signed_off(box, meanwhile, answer):
    assert run_workflow(box, "release", version="v1")["status"] == "waiting"
    box.sh(meanwhile)
    assert box.json(answer)["status"] == "not-achieved"
    assert box.sh("git ls-remote origin && git tag") == ""


@pytest.mark.parametrize(
    ("before", "version", "cause"),
    [
        ("echo more >> SOUL.md", "v1", "Commit these changes first:  M SOUL.md"),
        ("git tag v1", "v1", "The tag exists: v1"),
        ("git tag v0", "v1", "Nothing is new"),
        ("git remote remove origin", "v1", "no remote called origin"),
        ("true", "v1; touch ran", "Not a valid tag name: v1; touch ran"),
        ("true", "--force", "dash: --force"),
    ],
)
def test_a_project_that_is_not_ready_never_reaches_the_sign_off(box, before, version, cause):
    box.sh(before)
    result = run_workflow(box, "release", version=version)
    assert result["status"] == "not-achieved"
    assert cause in printed(box, result)
