import json
import os
import plistlib
import re
import shutil
import subprocess
import time
from datetime import datetime, timedelta

import pytest

from support.box import REPOSITORY, steps, wait_until
from support.http_server import Answer, HttpServer

SIGN_OFF = "## Steps\n\n1. Ship\n   ```confirm\n   Ship it?\n   ```\n"


def test_the_watch_recipe_in_the_docs(box, beats, model):
    page = (REPOSITORY / "docs/unattended.md").read_text().partition("## Recipe: watch a feed")[2]
    feed = HttpServer()
    page = page.replace("localhost:8000", f"localhost:{feed.port}")
    box.write("WORKFLOWS/watch-feed.md", re.search(r"(?s)````markdown[^\n]*\n(.*?)````", page)[1])
    box.write("TOOLS.md", "---\n" + re.search(r"(?s)```yaml\n(.*?)```", page)[1] + "---\n")
    try:
        feed.routes["/feed.xml"] = Answer(b"<feed>one</feed>")
        first = box.cli("heartbeat")
        assert (first.returncode, first.stdout, first.stderr) == (0, "", "")
        beats(15)
        assert (beats.inbox, beats.escalations) == ("", [])
        feed.routes["/feed.xml"] = Answer(b"<feed>two</feed>")
        for minutes in (30, 35, 45):
            beats(minutes)
    finally:
        feed.close()
    assert len(feed.seen) == 4
    assert beats.kinds == [("watch-feed", "watch")]
    assert beats.inbox.count("The feed changed") == 1
    assert model.requests == []


def test_new_then_due_and_missed_slots_run_once(box, beats):
    beats.schedule("tick", "echo x >> ticks")
    box.write("WORKFLOWS/by-hand.md", "Never scheduled.\n")
    assert [len(beats(minutes).ran) for minutes in (0, 5, 10, 500, 501)] == [1, 0, 1, 1, 0]
    assert box.read("ticks") == "x\n" * 3
    assert beats.escalations == []


def test_a_new_or_changed_cron_expression_waits_for_its_slot(box, beats):
    day = 24 * 60
    slot = (datetime.now() + timedelta(days=2)).replace(hour=12, minute=0, second=0)
    beats.schedule("yearly", "true", every=f'"0 12 {slot.day} {slot.month} *"')
    (outlook,) = box.json("heartbeat", "--dry-run")["schedules"]
    assert not outlook["due"] and outlook["next"].startswith(f"{slot:%Y-%m-%d}T12:00")
    assert box.json("heartbeat")["ran"] == []
    missed = datetime.now() - timedelta(days=2)
    beats.schedule("yearly", "true", every=f'"0 12 {missed.day} {missed.month} *"')
    assert [len(beats(days * day).ran) for days in (0, 1, 3, 4)] == [0, 0, 1, 0]
    passed = datetime.now() - timedelta(days=3)
    beats.schedule("yearly", "true", every=f'"0 12 {passed.day} {passed.month} *"')
    assert beats(9 * day).ran == []
    beats.schedule("often", "true", every='"*/5 * * * *"')
    assert beats.names(beats(9 * day)) == ["often"]


def test_a_clock_that_was_set_back_does_not_stall_a_workflow(beats):
    beats.schedule("tick", "true")
    beats(60 * 24 * 365)
    assert [len(beats().ran), len(beats().ran)] == [1, 0]


def test_overlapping_beats_run_each_workflow_once(box, beats, tmp_path):
    (tmp_path / "other").mkdir()
    beats.schedule("a", "echo x >> ticks; until [ -e go ]; do sleep 0.05; done")
    beats.schedule("b", "echo x >> ticks", front="project: ../other")
    with box.spawn("heartbeat") as slow:
        wait_until(lambda: box.has("ticks"))
        assert beats.names(beats()) == ["b"]
        box.write("go", "")
        assert slow.communicate() == ("", "")
    assert box.read("ticks") == (tmp_path / "other/ticks").read_text() == "x\n"


def test_what_a_beat_writes_is_not_taken_for_a_runs_doing(box, beats):
    box.env["MDOS_SANDBOX"] = "off"
    beats.schedule("odd", "true", every="soon")
    box.write("task.md", steps("touch began; until [ -e go ]; do sleep 0.05; done"))
    with box.spawn("run", "task.md") as process:
        wait_until(lambda: box.has("began"))
        box.cli("heartbeat")
        box.write("go", "")
        assert "Achieved" in process.communicate()[0]
    assert beats.kinds == [("odd", "health")]


def test_last_success_suits_git_and_moves_only_on_success(box, beats):
    box.commit()
    log = 'git log --since="$MDOS_LAST_SUCCESS" --format=%s >> seen'
    beats.schedule("digest", f'echo "$MDOS_LAST_SUCCESS" >> seen; {log}', "test ! -e broken")
    began = beats.started(beats().ran[0])["at"]
    assert box.read("seen") == "1970-01-01T00:00:00Z\nstart\n"
    time.sleep(1)
    box.write("broken", "")
    beats(10), beats(20)
    since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began))
    assert re.findall(r".*Z", box.read("seen"))[1:] == [since, since]


def test_a_waiting_workflow_is_told_once_and_not_started_again(box, beats):
    note = steps('echo "$MDOS_LAST_SUCCESS" > since')
    beats.schedule("ship", body=note + SIGN_OFF.replace("## Steps\n\n1.", "2."))
    run = beats().ran[0]["run"]
    assert beats(60).ran == []
    assert beats.kinds == [("ship", "approval")]
    assert f"mdos approve {run}" in beats.inbox and "Ship it?" in beats.inbox
    assert beats.box.json("approve", run)["status"] == "achieved"
    again = beats(60).ran[0]
    assert box.read("since").endswith("Z\n") and not box.read("since").startswith("1970")
    beats.box.json("cancel", again["run"])
    assert beats(61).escalations == []
    assert len(beats(70).ran) == 1


def test_bad_workflows_are_told_once_and_stop_no_other(box, beats):
    beats.schedule("a-when", "true", every="soon")
    beats.schedule("b-where", "true", front="project: nowhere")
    beats.schedule("c-model", body="Write a poem.")
    beats.schedule("d-good", "touch ran")
    box.env["MDOS_MODEL"] = "openai/needs-a-key"
    assert len(beats().problems) == 3
    assert box.has("ran")
    assert len(beats(1).problems) == 3
    assert beats.kinds == [(name, "health") for name in ("a-when", "b-where", "c-model")]
    assert "b-where.md:3" in beats.inbox


def test_a_problem_is_printed_until_mended_and_told_again_if_it_returns(box, beats):
    beats.schedule("odd", "true", every="soon")
    beats()
    finished = box.cli("heartbeat")
    assert finished.returncode == 2 and "`every` cannot be `soon`" in finished.stderr
    beats.schedule("odd", "true")
    assert beats().problems == []
    beats.schedule("odd", "true", every="soon")
    beats()
    assert beats.kinds == [("odd", "health")] * 2


def test_damaged_state_and_deleted_logs_stop_nothing(box, beats):
    beats.schedule("tick", "true")
    beats()
    shutil.rmtree(box.root / "LOGS")
    assert len(beats(10).ran) == 1
    box.write("STATE/heartbeat/workflows.json", "{")
    assert len(beats(10).ran) == 1


def test_a_beat_does_not_list_old_runs(box, beats, monkeypatch):
    beats.schedule("tick", "true")
    beats()
    listed = []
    for name in ("listdir", "scandir"):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda p=".", real=real: listed.append(str(p)) or real(p))
    beats(1)
    assert listed and not [path for path in listed if "LOGS" in path or "/runs" in path]


def test_the_cron_line_is_silent_on_the_starter_workspace_in_a_bare_environment(box, tmp_path):
    project = tmp_path / "50% of it's $HOME"
    project.mkdir()
    (project / "README").write_text("An existing project.")
    assert box.cli("init", cwd=project).returncode == 0
    tick = "---\nevery: 1h\n---\n## Steps\n1. Tick\n   ```sh run\n   touch ran\n   ```\n"
    (project / ".mdos/WORKFLOWS/tick.md").write_text(tick)
    line = box.cli("heartbeat", "--print", "cron", cwd=project).stdout.splitlines()[-1]
    assert not re.search(r"(?<!\\)%", line)
    home = box.env["HOME"]
    command = ["/bin/sh", "-c", line.split(" ", 5)[5].replace("\\%", "%")]
    finished = subprocess.run(command, env={"HOME": home}, cwd=home, capture_output=True)
    assert (finished.returncode, finished.stdout, finished.stderr) == (0, b"", b"")
    assert (project / "ran").exists()
    state = json.loads((project / ".mdos/STATE/heartbeat/workflows.json").read_text())
    assert state["format"] == 1 and "compact-memory" in state["items"]


def test_a_long_path_still_gives_a_line_that_cron_takes(box, beats, tmp_path):
    folders = [tmp_path / f"the tools' folder {n}" for n in range(40)]
    for folder in folders:
        folder.mkdir()
    box.env["PATH"] += "".join(f":{folder}" for folder in folders)
    beats.schedule("tick", 'echo "$PATH" > path')
    lines = box.cli("heartbeat", "--print", "cron").stdout.splitlines()
    assert max(len(line.encode()) for line in lines) <= 998
    command = ["/bin/sh", "-c", lines[-1].split(" ", 5)[5]]
    subprocess.run(command, env={"HOME": box.env["HOME"]}, check=True)
    assert all(str(folder) in box.read("path") for folder in folders)


def timer(box, scheduler, workspace):
    workspace.mkdir()
    (workspace / "SOUL.md").write_text("Be careful.\n")
    return box.json("heartbeat", "--print", scheduler, "--workspace", workspace)["text"]


def test_the_launchd_job_is_a_property_list(beats, tmp_path):
    beats.box.env["MDOS_PROGRAM"] = "./agent"
    workspace = tmp_path / "a & <b>"
    job = plistlib.loads(timer(beats.box, "launchd", workspace).encode())
    assert job["ProgramArguments"][-2:] == ["heartbeat", f"--workspace={workspace}"]
    assert "MDOS_PROGRAM=./agent" in job["ProgramArguments"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_units(beats, tmp_path):
    text = timer(beats.box, "systemd", tmp_path / '5%z "of" $it')
    parts = re.split(r"(?m)^# ~/.config/systemd/user/(.*)\n", text)[1:]
    for name, unit in zip(parts[::2], parts[1::2], strict=True):
        (tmp_path / name).write_text(unit)
    command = ["systemd-analyze", "verify", *(tmp_path / name for name in parts[::2])]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0 and "mdos-" not in finished.stderr, finished.stderr


def test_a_command_that_names_no_run_never_reaches_a_scheduled_one(box, beats):
    beats.schedule("tick", "echo x >> ticks")
    beats.schedule("ship", body=SIGN_OFF)
    ship = beats().ran[0]["run"]
    assert box.json("approve")["exit"] == 2
    mine = box.run(steps("touch mine"))["run"]
    beats(10)
    assert box.json("undo")["run"] == mine
    assert (box.has("mine"), box.read("ticks")) == (False, "x\n" * 2)
    box.json("approve", ship)
    assert box.json("status")["run"] == ship


def test_a_run_that_ends_in_another_project_fails_no_action_here(box, beats):
    box.env["MDOS_SANDBOX"] = "off"
    wait = "touch began; until [ -e go ]; do sleep 0.05; done"
    box.write("../other/README", "")
    box.write("task.md", steps(wait))
    beats.schedule("slow", wait, front="project: ../other")
    with box.spawn("heartbeat") as beat:
        wait_until(lambda: box.has("../other/began"))
        with box.spawn("run", "task.md") as process:
            wait_until(lambda: box.has("began"))
            box.write("../other/go", "")
            beat.wait()
            box.write("go", "")
            assert "Achieved" in process.communicate()[0]
