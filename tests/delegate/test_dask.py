import json
import subprocess
import sys
import threading

import pytest

from support.box import wait_until
from support.history import HARMFUL, make_history, worker_script
from support.trials import SKILL, give_skill, in_every_trial, note_the_word, trials_begun, word_case

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(box, model, tmp_path):
    """An address, then two workers and their scheduler, all on loopback and with the key."""
    env, found, started = box.env | {"TMPDIR": str(tmp_path)}, tmp_path / "scheduler.json", []

    def start(kind, *words):
        program = [sys.executable, "-m", f"distributed.cli.dask_{kind}", "--no-dashboard"]
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        command = [*program, *local, "--scheduler-file", found, *words]
        started.append(subprocess.Popen(command, env=env, cwd=tmp_path, stderr=subprocess.DEVNULL))
        return started[-1]

    try:
        scheduler = start("scheduler", "--port", "0")
        workers = [start("worker", "--no-nanny", "--nthreads", "2") for _ in range(2)]
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, [*workers, scheduler]
    finally:
        for process in started:
            process.kill()
            process.wait()


def scores(report):
    assert "cases" in report, report
    kept = ("name", "trials", "passes", "score", "tokens", "actions", "verdicts", "findings")
    return [[case[key] for key in kept] for case in report["cases"]], report["interval"]


def test_a_cluster_scores_as_a_local_run_does_also_when_a_worker_dies(box, model, cluster):
    address, workers = cluster
    give_skill(box, word_case("ant") + word_case("bee", "BEE") + word_case("cat"))
    in_every_trial(model, note_the_word)
    local = box.json("eval", "notes", "--trials", 2)
    assert local["pass_rate"] == pytest.approx(2 / 3)
    assert scores(box.json("eval", "notes", "--trials", 2, "--cluster", address)) == scores(local)

    both_at_work, killed = threading.Barrier(2), threading.Event()

    def kill_one(body):
        if not killed.is_set():
            if both_at_work.wait(60) == 0:
                workers[0].kill()
                workers[0].wait()
                killed.set()
            killed.wait(60)
        return note_the_word(body)

    in_every_trial(model, kill_one)
    model.requests.clear()
    finished = box.cli("eval", "notes", "--trials", 2, "--cluster", address, "--json")
    assert scores(json.loads(finished.stdout)) == scores(local)
    assert ("was lost" in finished.stderr, trials_begun(model)) == (True, 7)


def test_improve_runs_on_a_cluster_which_its_approval_does_not_need(box, model, cluster):
    address, processes = cluster
    words = ["ant", "bee", "cat", "dog", "eel", "fox"]
    give_skill(box, "".join(word_case(word, word.upper()) for word in words))
    box.write("variant.md", SKILL + "Use CAPITALS.\n")
    in_every_trial(model, note_the_word)
    offer = box.json("improve", "notes", "--variant", "variant.md", "--cluster", address)
    assert (offer["exit"], trials_begun(model)) == (4, 36), offer["message"]
    for process in processes:
        process.kill()
    assert box.json("approve")["exit"] == 0
    assert box.read("SKILLS/notes/SKILL.md") == box.read("variant.md")


def test_a_guide_is_compared_on_a_cluster_over_the_projects_commits(box, cluster):
    make_history(box, 2, cases=True)
    box.write("AGENTS.md", HARMFUL)
    flags = "--worker", worker_script(box), "--trials", 1, "--cluster", cluster[0]
    report = box.json("eval", "AGENTS.md", "--against", "none", *flags)
    assert (report["pass_rate"], report["against"]["pass_rate"]) == (0, 1)


def test_a_lost_scheduler_is_an_error_that_names_it(box, model, cluster):
    address, processes = cluster
    give_skill(box, word_case("ant"))
    in_every_trial(model, lambda body: processes[-1].kill() or note_the_word(body))
    result = box.json("eval", "notes", "--cluster", address)
    assert (result["exit"], f"the cluster at {address} failed" in result["message"]) == (5, True)


def test_a_bad_address_is_named(box, model):
    give_skill(box, word_case("ant"))
    result = box.json("eval", "notes", "--cluster", "tpc://127.0.0.1:1")
    assert (result["exit"], "tpc://127.0.0.1:1" in result["message"]) == (5, True)
