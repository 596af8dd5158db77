import pytest

from support.starter import add_workflow, printed, run_workflow

DIGEST = "mdos-out/DIGEST.md"


@pytest.fixture
def box(box):
    add_workflow(box, "commit-digest")
    box.commit()
    for subject in ("Add the parser", "Fix <b> and $(touch ran)"):
        box.write("a.txt", subject)
        box.sh("git add a.txt && git commit -qF a.txt")
    return box


def test_it_lists_commits_authors_and_files(box):
    assert run_workflow(box, "commit-digest")["status"] == "achieved"
    digest = box.read(DIGEST)
    assert all(id in digest for id in box.sh("git log --format=%h").split())
    for line in ("Commits: 3", "- Test: 3", "- a.txt: 2", r"Fix \<b\> and $(touch ran)"):
        assert line in digest
    assert box.sh("git status --short") == ""


@pytest.mark.parametrize(
    ("inputs", "commits"), [({"since": "HEAD~2"}, 2), ({"since": "HEAD"}, 0), ({"count": 1}, 1)]
)
def test_inputs_narrow_it(box, inputs, commits):
    assert run_workflow(box, "commit-digest", **inputs)["status"] == "achieved"
    assert f"Commits: {commits}\n" in box.read(DIGEST)


def test_a_shallow_clone(box):
    box.sh(f"git clone -q --depth 1 {box.root.as_uri()} ../shallow")
    box.root = box.root.with_name("shallow")
    assert run_workflow(box, "commit-digest")["status"] == "achieved"
    assert "Commits: 1\n" in box.read(DIGEST)


@pytest.mark.parametrize("name", ["since", "count"])
@pytest.mark.parametrize("value", ["--output=ran", "$(touch ran)"])
def test_a_bad_input_fails_and_stays_data(box, name, value):
    result = run_workflow(box, "commit-digest", **{name: value})
    assert result["status"] == "not-achieved"
    assert f": {value}" in printed(box, result)
    assert box.sh("git status --short") == ""


def test_the_check_catches_a_dropped_commit(box):
    run = run_workflow(box, "commit-digest")["run"]
    assert box.cli("verify", run).returncode == 0
    box.write(DIGEST, box.sh(f"grep -v 'Add the parser' {DIGEST}"))
    assert box.cli("verify", run).returncode == 1
