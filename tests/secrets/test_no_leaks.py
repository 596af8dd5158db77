import json
from pathlib import Path

from mdos.guards import MARKER
from support.box import steps
from support.model_server import call, done, review, shell, write


def everything(box, model, *finished):
    """All that was logged, shown or sent."""
    folders = [box.root / name for name in ("LOGS", "STATE", "memory")]
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    places = {str(file): file.read_text(errors="replace") for file in files}
    places |= {"MEMORY.md": box.read("MEMORY.md")} if box.has("MEMORY.md") else {}
    shown = "".join(process.stdout + process.stderr for process in finished)
    return places | {"terminal": shown, "model": json.dumps(model.requests)}


def leaks(places, word="hush"):
    return [place for place, text in places.items() if word in text]


def test_no_secret_is_logged_shown_or_sent(box, model):
    box.env |= {"SERVICE_TOKEN": "hush-environment", "UNSEEN_SECRET": "hush-unpassed"}
    keys = Path(box.env["HOME"], ".config/mdos/keys.env")
    keys.parent.mkdir(parents=True)
    keys.write_text("OTHER_API_KEY=hush-keys-file\n")
    box.write("TOOLS.md", "---\nenv: [SERVICE_TOKEN]\n---\n")
    box.write(".env", "PORT=8080\nDATABASE_URL=postgres://app:hush-url-9@db.invalid/app\n")
    box.write("services/api/.env.local", "SESSION_SECRET='hush_*sub\"folder'\n")
    box.write("notes.txt", "hush-unpassed hush-keys-file hush-input\n")
    box.write("dump.sh", "cat .env services/api/.env.local notes.txt; env; seq 500\n")
    box.write(
        "task.md",
        """
        ---
        inputs: [api_token]
        ---
        ## Steps
        1. Look.
           ```sh run
           sh dump.sh
           ```
        2. Make a.txt.

        ## Done when
        - `sh dump.sh && test -f a.txt`
        - It reads well.
        """,
    )
    model.script(
        call("read", path="notes.txt"),
        shell("sh dump.sh | head -n 30"),
        shell("sh dump.sh > a.txt"),
        done(),
        reviews=[review(criteria=[True])],
    )
    ran = box.cli("run", "task.md", "-i", "api_token=hush-input")
    assert ran.returncode == 0, ran.stderr
    assert "hush-environment" in box.read("a.txt")
    places = everything(box, model, ran, box.cli("status"), box.cli("status", "--json"))
    assert not leaks(places)
    assert model.review_requests
    assert "PORT=8080" in model.heard()
    assert f"postgres://app:{MARKER}@db.invalid/app" in model.heard()
    assert box.events(box.json("status"))[-1]["type"] == "ended"


def test_an_input_that_is_asked_for_still_reaches_its_command(box, model):
    box.write(
        "task.md",
        """
        ---
        inputs: [password]
        ---
        ## Steps
        1. Use it.
           ```sh run
           echo "$password" | tee used.txt; false
           ```
        """,
    )
    shown = [box.cli("run", "task.md"), box.cli("resume", "--answer", "hush-answer")]
    assert box.read("used.txt") == "hush-answer\n"
    assert not leaks(everything(box, model, *shown))


def test_an_env_file_made_during_the_run(box, model):
    box.write("setup.sh", "mkdir app; echo APP_KEY=hu''sh-generated | tee app/.env\n")
    model.script(shell("sh setup.sh"), write("a.txt", "a"), done())
    ran = box.cli("run", "Set it up.", "--check", "test -f a.txt")
    assert f"APP_KEY={MARKER}" in model.heard()
    assert not leaks(everything(box, model, ran))


def test_a_secret_written_into_the_task(box, model):
    box.env["DEPLOY_TOKEN"] = "hush-typed-in"
    model.script(write("a.txt", "a"), done())
    check = "test -f a.txt # hush-typed-in"
    ran = box.cli("run", "Deploy with hush-typed-in.", "--check", check)
    assert ran.returncode == 0
    assert set(leaks(everything(box, model, ran))) <= {"terminal"}


def test_values_assigned_to_a_secrets_name_unless_git_tracks_them(box, model):
    fixtures = "".join(f"token = 'fixture{n}a1b2c3d4'\n" for n in range(40))
    box.write("many.py", fixtures)
    box.write("sample.txt", "sample9f8e7d6c5b4a\n")
    box.commit()
    box.write("../home/.bashrc", "export DEPLOY_TOKEN=hush1a2b3c4d5e6f\n")
    box.write("dist/.npmrc", "//npm.invalid/:_authToken=hush0f3e-11aa-42b1-9c3d\n")
    box.write("dist/a.tfvars", 'region = "north"\ndb_password = "hushXk9#m(P2$vL7q"\n')
    model.script(
        shell(f"cat {box.root.parent}/home/.bashrc dist/.npmrc"),
        shell("cut -d= -f2 dist/.npmrc; echo api_key=$(cat sample.txt)"),
        call("read", path="many.py"),
        call("read", path="dist/a.tfvars"),
        call("edit", path="dist/a.tfvars", old=f'db_password = "{MARKER}"', new="x"),
        call("edit", path="dist/a.tfvars", old="north", new="south"),
        done(),
    )
    ran = box.cli("run", "Move it.", "--check", "grep south dist/a.tfvars")
    assert ran.returncode == 0, ran.stderr
    assert not leaks(everything(box, model, ran))
    for text in (f"DEPLOY_TOKEN={MARKER}", "api_key=sample9f8e7d6c5b4a", "fixture39a1b2c3d4"):
        assert text in model.heard()
    assert "stands for a secret" in model.heard()
    assert box.read("dist/a.tfvars") == 'region = "south"\ndb_password = "hushXk9#m(P2$vL7q"\n'


def test_a_secret_that_is_cut_short(box, model):
    box.write(".env", "SERVICE=hush0123456789abcdefghij\nAPP_SECRET=development-secret\n")
    model.script(shell("cut -c1-20 .env | head -1; echo development-mode > a; cat a"), done())
    ran = box.cli("run", "Look.", "--check", "test -f a")
    assert not leaks(everything(box, model, ran))
    assert f"SERVICE={MARKER}\\ndevelopment-mode" in json.dumps(model.requests)


def test_what_a_hosts_hooks_record(box):
    box.write(".env", "APP_SECRET=hush-from-file\n")
    box.env["SERVICE_TOKEN"] = "hush-environment"

    def hook(name, **fields):
        event = {"hook_event_name": name, "session_id": "s", "cwd": str(box.root), **fields}
        assert not box.cli("hook", "claude", stdin=json.dumps(event)).stderr

    hook("UserPromptSubmit", prompt="Deploy with hush-from-file.")
    printed = f"hush-from-file\nOTHER_TOKEN=hush1a2b3c4d5e6f\nghp_hush{'a1' * 16}\nall is well"
    hook("PostToolUse", tool_input={"command": "deploy hush-environment"}, tool_response=printed)
    state = Path(box.env["HOME"], ".local/state/mdos")
    records = {str(file): file.read_text() for file in state.glob("t*/**/*.json*")}
    assert not leaks(records)
    assert leaks(records, "all is well") and leaks(records, "Deploy with")


def test_a_case_from_a_run_holds_nothing_that_git_ignores(box):
    box.write("WORKFLOWS/count.md", steps("wc -l < in > out", more="## Done when\n- `test -s out`"))
    box.write("in", "wanted\n")
    box.commit()
    box.write("dist/app.db", "hush-customers\n")
    box.write("prod.env", "KEY=hush-production\n")
    run = box.json("run", "count")["run"]
    added = box.cli("eval", "WORKFLOWS/count.md", "--add-run", run, "--cases", "cases.md")
    assert added.returncode == 0, added.stderr
    assert "```from\nsnapshot " in box.read("cases.md") and "hush" not in box.read("cases.md")
