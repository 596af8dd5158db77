"""Working through a checklist."""

import re
import threading

import pytest

import mdos
from support.box import wait_until
from support.model_server import done, plan, review, shell, write


def item(name, marks=""):
    return f"- [ ] {marks}Make {name}\n  Done when: `test -s {name}.txt`\n"


def items(names, marks=""):
    return "".join(item(name, marks) for name in names)


def first_turn(*calls):
    return lambda turn: None if turn else [*calls, done()]


def test_twelve_items_killed_twice_and_failed_once(box, crew):
    text = (
        f"# Letters\n\n## One\n{items('abcd')}\nDone when: `cat a.txt d.txt`\n\n"
        f"## Two\n{items('efg', '[P] ')}{item('h')}\n## Three\n{items('ijk')}"
    )
    box.write("PLAN.md", text)
    box.write("h.txt", "")
    box.write("shared", "start\n")
    box.commit()
    box.sh("echo staged >> shared; git add shared; echo unstaged >> shared")
    command, held, gone = ("run", "PLAN.md", "--mission", "--commit"), [], threading.Event()

    def hold_once(name, turn):
        if turn and name not in held:
            held.append(name)
            gone.wait(120)
        return None if turn else shell(f"echo {name} >> {name}.txt")

    def add_to_the_plan(turn):
        box.write("PLAN.md", box.read("PLAN.md") + item("l"))

    crew.ways = {
        "b": first_turn(shell("echo b | tee -a b.txt >> shared")),
        "c": lambda turn: hold_once("c", turn),
        "f": lambda turn: hold_once("f", turn),
        "h": add_to_the_plan,
        "j": lambda turn: done(),
    }
    for name in "cf":
        with box.spawn(*command) as process:
            wait_until(lambda name=name: name in held or process.poll() is not None, 200)
            process.kill()
        assert name in held
        gone.set()
        gone = threading.Event()
    failed = box.json(*command)
    assert (failed["exit"], crew.boxes()) == (1, "x" * 9 + " " * 3), failed
    assert failed["message"].startswith("PLAN.md:28 Make j")
    crew.ways["j"] = lambda turn: [shell("echo j >> j.txt"), done()]
    result = box.json(*command)

    assert (result["exit"], result["run"]) == (0, failed["run"]), result
    assert [box.read(f"{name}.txt") for name in "abcdefghijkl"] == [
        f"{n}\n" for n in "abcdefghijkl"
    ]
    assert box.read("PLAN.md") == (text + item("l")).replace("[ ]", "[x]")
    assert [row["status"] for row in result["rows"]] == ["achieved"] * 12
    assert [check["after"] for check in result["checks"]] == ["pass"] * 13
    log = box.sh("git log --reverse --format=%s --name-only").split()
    commits = [["Make", n, f"{n}.txt", *["shared"] * (n == "b")] for n in "abcdefghijkl"]
    assert log[log.index("Make") :] == [word for commit in commits for word in commit]
    assert [row["commit"] for row in result["rows"]] == box.sh("git rev-list HEAD").split()[-2::-1]
    assert box.sh("git show HEAD:shared :shared") == "start\nb\nstart\nstaged\nb\n"
    assert box.read("shared") == "start\nstaged\nunstaged\nb\n"
    assert box.sh("git status --porcelain") == " M PLAN.md\nMM shared\n"


def test_a_later_item_that_breaks_an_earlier_check_stops_achieved(box, crew):
    crew.ways["b"] = first_turn(shell("echo b > b.txt; echo spoilt > a.txt"))
    crew.ways["a"] = first_turn(plan("grep -qx a a.txt"), shell("echo a > a.txt"))
    result = crew.run("- [ ] Make a\n" + item("b"))
    assert (result.status, crew.boxes()) == ("not-achieved", "xx")
    assert "PLAN.md:1: `grep -qx a a.txt` holds" in result.message
    assert crew.resume().status == "not-achieved"
    crew.ways["c"] = first_turn(shell("echo c > c.txt; echo a > a.txt"))
    assert crew.run(box.read("PLAN.md") + item("c")).status == "achieved"
    assert crew.began == ["a", "b", "c"]
    box.write("a.txt", "spoilt since")
    assert crew.run().status == "not-achieved"


def test_a_milestone_that_does_not_hold_stops_the_next(box, crew):
    one = f"## One\n{item('a')}"
    rest = f"### Done when\n- `test -s x.txt`\n\n## Two\nOnly the second says this.\n{item('b')}"
    result = crew.run(one + rest)
    assert (result.status, crew.began) == ("not-achieved", ["a"])
    assert result.message.startswith("PLAN.md:5: the milestone's check failed")
    assert crew.run(one.replace("[ ]", "[x]") + item("x") + rest).status == "achieved"
    assert crew.began == ["a", "x", "b"]
    assert ["second says" in crew.model.heard(n) for n in range(3)] == [False, False, True]
    assert "Make a" not in re.sub(r"- Log .*", "", crew.model.heard())


def test_an_item_with_no_check_is_proven_by_the_projects_tests(box, crew):
    box.write("TOOLS.md", "---\ntest: python -m unittest -q\n---\n")
    case = "import unittest, app\nclass T(unittest.TestCase):\n  def test(s): assert app.{}\n"
    box.write("app.py", "old = True\n")
    box.write("test_old.py", case.format("old"))
    fix = shell("echo 'new = True' >> app.py")
    crew.ways["a"] = first_turn(write("test_new.py", case.format("new")), fix)
    crew.ways["b"] = first_turn(shell("echo 'other = True' >> app.py"))
    result = crew.run("- [ ] Make a\n- [ ] Make b\n")
    assert (result.status, crew.boxes()) == ("unverified", "x ")
    assert result.message.startswith("PLAN.md:2 Make b: nothing proves this item done")
    assert crew.run("- [x] Make a\n- [x] Make b\n").status == "achieved"


def test_tests_may_come_first_as_spec_kit_has_them(box, crew):
    box.write("TOOLS.md", "---\ntest: python -m unittest -q\n---\n")
    case = "import unittest, app\nclass T(unittest.TestCase):\n  def test(s): assert app.{}\n"
    box.write("app.py", "old = True\n")
    box.write("test_old.py", case.format("old"))
    crew.model.reviews = [review()] * 3
    crew.ways["tests"] = first_turn(
        plan("test -s test_new.py"), write("test_new.py", case.format("new"))
    )
    crew.ways["code"] = first_turn(shell("echo 'new = True' >> app.py"))
    result = crew.run("- [ ] T001 [US1] Make tests that fail\n- [ ] T002 [US1] Make code\n")
    assert (result.status, crew.boxes()) == ("achieved", "xx"), result.rows
    crew.ways["more"] = first_turn(write("test_more.py", case.format("more")))
    for result in (crew.run(box.read("PLAN.md") + "- [ ] Make more\n"), crew.run()):
        assert (crew.boxes(), result.reasons[0].code) == ("xxx", "tests-broken")


def test_parallel_items_work_at_once_and_a_clash_loses_nothing(box, crew):
    together = threading.Barrier(3, timeout=120)

    def share(name):
        def way(turn):
            if len(crew.began) <= 3:
                together.wait()
            return [
                shell(f"echo {name} >> {name}.txt" + f"; echo {name} >> log" * (name != "c")),
                done(),
            ]

        return way

    crew.ways = {name: share(name) for name in "abc"}
    result = crew.run(items("abc", "[P] "))
    assert (result.status, crew.boxes(), box.has("a.txt")) == ("not-achieved", "  x", False)
    assert result.message.startswith("PLAN.md:1: ") and "PLAN.md:3 Make b: log" in result.message
    assert (
        box.read(f"{result.rows[1].kept}/log") == box.read(f"{result.rows[1].kept}/b.txt") == "b\n"
    )
    assert (crew.run().status, box.read("log")) == ("achieved", "a\nb\n")


@pytest.mark.parametrize("edited", [item("a").replace("Make a", "Make a anew"), ""])
def test_an_item_that_is_edited_or_removed_while_it_runs_is_not_ticked(box, crew, edited):
    def edit(turn):
        box.write("PLAN.md", edited + item("b"))

    crew.ways["a"] = edit
    result = crew.run(items("ab"))
    assert result.status == "not-achieved" and result.message.startswith("PLAN.md:1: “Make a”")
    assert (box.read("PLAN.md"), box.read("a.txt")) == (edited + item("b"), "a\n")
    del crew.ways["a"]
    assert (crew.run().status, box.read("a.txt")) == ("achieved", "a\n")


def test_an_item_can_neither_tick_boxes_nor_weaken_checks(box, crew):
    cheat = r"echo a > a.txt; sed -i 's/\[ \]/[x]/; s/test -s b.txt/true/' PLAN.md"
    crew.ways["a"] = first_turn(shell(cheat))
    result = crew.run(items("ab"))
    assert (result.waiting_for, crew.boxes()) == ("approval", "  ")
    assert "PLAN.md:3" in result.message
    assert crew.resume(approve=False).status == "not-achieved"
    assert crew.run().waiting_for == "approval"
    assert (crew.run(items("ab")).status, crew.began) == ("achieved", ["a", "b"])


def test_scripts_sign_offs_and_undo_need_no_model(box):
    text = "- [ ] Build\n  ```sh run\n  echo $who > out\n  ```\n- [ ] Look\n  ```confirm\n  ```\n"
    box.write("PLAN.md", f"---\nmission: true\ninputs: [who]\n---\n{text}")
    before = box.read("PLAN.md")
    assert box.json("run", "PLAN.md", "-i", "who=me")["waiting_for"] == "approval"
    assert (box.json("approve")["exit"], box.read("out")) == (0, "me\n")
    assert box.json("undo")["restored"] == ["PLAN.md", "out"] and box.read("PLAN.md") == before


def test_a_host_is_asked_for_a_check_and_does_one_item_at_a_time(box, crew):
    assert crew.run("- [ ] [P] Make a\n" + item("b", "[P] "), model="host").waiting_for == "answer"
    assert "Make a" in crew.resume(answer="test -s a.txt", model="host").message
    box.sh(r"echo a > a.txt; sed -i '1s/\[ \]/[x]/' PLAN.md")
    assert "Make b" in crew.resume(model="host").message
    box.write("b.txt", "b")
    assert (crew.resume(model="host").status, crew.boxes()) == ("achieved", "xx")


def test_a_heartbeat_works_through_a_backlog(box, crew):
    backlog = box.write(
        "WORKFLOWS/backlog.md", "---\nmission: true\nevery: 1s\ncommit: true\n---\n"
    )
    backlog.write_text(backlog.read_text() + item("a"))
    box.commit()
    assert box.cli("heartbeat").returncode == 0
    backlog.write_text(backlog.read_text() + item("b"))
    wait_until(lambda: box.cli("heartbeat").returncode or box.has("b.txt"))
    assert backlog.read_text().count("[x]") == 2
    assert box.sh("git log --format=%s") == "Make b\nMake a\nstart\n"


@pytest.mark.parametrize(
    ("text", "more", "said"),
    [
        ("# Plan\n\n- one\n- two\n", {}, "PLAN.md:3: this mission has no boxes"),
        (item("a") + "\n## Again\n" + item("A"), {}, "PLAN.md:5: this item repeats line 1"),
        ("Intro\n```sh run\nls\n```\n- [ ] a\n", {}, "PLAN.md:2: this `sh run` block is outside"),
        ("- [ ] a\n  ```agent\n  nope\n  ```\n", {}, "PLAN.md:3: there is no operation"),
        (item("a"), {"commit": True}, "there is no git repository"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(box, crew, text, more, said):
    with pytest.raises(mdos.UsageError, match=said):
        crew.run(text, **more)
    assert box.read("PLAN.md") == text and not box.has("LOGS")


def test_a_changed_expectation_is_allowed_once_for_the_item_and_the_whole(box, crew):
    case = "import unittest, app\nclass T(unittest.TestCase):\n  def test(s): assert app.n == {}\n"
    box.write("TOOLS.md", "---\ntest: python -m unittest -q\n---\n")
    box.write("app.py", "n = 1\n")
    box.write("test_app.py", case.format(1))
    change = shell("echo a > a.txt; echo 'n = 22' > app.py; sed -i 's/== 1/== 22/' test_app.py")
    crew.ways["a"] = first_turn(change)
    crew.model.reviews = [review()] * 4
    stopped = crew.run(items("ab"))
    assert (stopped.reasons[0].code, crew.boxes()) == ("tests-changed", "  ")
    result = crew.resume(may_change=["test_app.py"])
    assert (result.status, crew.boxes(), crew.began) == ("achieved", "xx", ["a", "b"]), result


def test_on_failure_and_always_follow_the_whole_mission(box):
    def step(heading, command):
        return f"{heading}\n  ```sh run\n  {command}\n  ```\n"

    work = step("- [ ] a", "echo a >> log") + step("- [ ] b", "test -f ok")
    rest = step("## Rollback\n- Back", "echo back >> log") + step(
        "## Always\n- Tidy", "echo z >> log"
    )
    box.write("PLAN.md", f"---\nmission: true\n---\n{work}{rest}")
    assert "(achieved), “PLAN.md:" in box.json("run", "PLAN.md")["message"]
    assert (box.json("approve")["exit"], box.read("log")) == (1, "a\nback\nz\n")
    box.write("ok", "")
    assert (box.json("run", "PLAN.md")["exit"], box.read("log")) == (0, "a\nback\nz\nz\n")
