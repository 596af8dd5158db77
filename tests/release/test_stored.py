"""What a released version stored opens whole, through the command line alone."""

from support.box import steps
from support.model_server import done, plan, review, shell, write
from support.releases import read_alike
from support.trees import tree
from support.trials import word_case

PRICES = '---\nprices: {"openai/scripted": {input: 1, output: 10}}\n---\n'


def test_journals_and_their_costs(released, box, model):
    box.write("WORKFLOWS/budget.md", PRICES)
    box.write("notes.txt", "mine\n")
    box.commit()
    model.script(plan("test -s é.txt"), write("é.txt", "ü\n"), done(), reviews=[review()])
    results = [
        released.run("Write é.txt."),
        released.run(steps("echo a > a; git add a; git commit -qm a")),
        released.run(steps("echo b > b", more="## Done when\n- `test -s never`"), "--model=none"),
        released.run(steps("echo c > c")),
    ]
    released.json("undo")
    results.append(released.run(steps("rm notes.txt")))
    assert [result["exit"] for result in results] == [0, 0, 1, 0, 4]
    statuses = (("status", result["run"]) for result in results)
    runs, costs, *_ = read_alike(released, box, ["runs"], ["costs"], *statuses)
    assert len(runs["runs"]) == 5 and results[0]["cost_usd"] > 0
    assert str(results[0]["cost_usd"]) in str(costs)
    assert box.json("approve")["status"] == "achieved" and not box.has("notes.txt")


def test_what_the_release_spent_counts_against_todays_cap(released, box, model):
    box.write("WORKFLOWS/budget.md", PRICES)
    model.usage = lambda body: {"prompt_tokens": 100, "completion_tokens": 30_000}
    model.script("Paris.")
    assert released.json("ask", "The capital of France?")["cost_usd"] > 0.3
    box.write("WORKFLOWS/budget.md", PRICES.replace("prices", "daily_usd: 0.25\nprices"))
    result = box.run("Write a.\n## Done when\n- `test -s a`")
    assert (result["waiting_for"], len(model.requests)) == ("budget", 1)


def test_snapshots_are_replayed_and_undone(released, box, model):
    box.sh("mkdir src; seq 3 > src/a; seq 400000 > large; echo x > tool; chmod 755 tool")
    box.sh("ln -s src/a link")
    box.write("task.md", "Tidy up.\n## Done when\n- `test -s new/b`")
    before = tree(box.root)
    model.script(
        shell("sort -r src/a > b; rm src/a large link; chmod 600 tool"), write("new/b", "b")
    )
    assert released.json("run", "task.md", "--may-change", "*")["status"] == "achieved"
    assert not box.has("large")
    replayed = box.json("replay")
    assert (replayed["exit"], replayed["actions"], replayed["difference"]) == (0, 4, None)
    assert box.json("undo")["exit"] == 0
    assert tree(box.root) == before


def test_memory(released, box, model):
    released.json("memory", "add", "Deploys go to the café cluster.", "--notes", "Since May")
    released.json("memory", "add", "Never deploy on a Friday.", "--type", "constraint")
    stored = box.read("MEMORY.md")
    old, new = (
        [found["entry"] for found in one.json("memory", "search", "deploy cluster")["results"]]
        for one in (released, box)
    )
    assert new == old and "café cluster" in str(new)
    box.run("Say where deploys go.\n## Done when\n- `true`")
    assert "café cluster" in model.heard(0) and "on a Friday" in model.heard(0)
    assert box.json("memory", "add", "Tabs are wide.")["exit"] == 0
    assert set(stored.splitlines()) < set(box.read("MEMORY.md").splitlines())


def test_the_archive_of_variants(released, box):
    plain, upper = steps('echo "$word" > out.txt'), steps('echo "$word" | tr a-z A-Z > out.txt')
    words = ("ant", "bee", "cat", "dog", "eel", "fox")
    box.write(
        "cases.md", "".join(f"{word_case(w, w.upper())}```inputs\nword={w}\n```\n" for w in words)
    )
    box.write("WORKFLOWS/note.md", plain)
    box.write("variant.md", upper)
    released.json("improve", "note", "--cases", "cases.md", "--variant", "variant.md")
    assert (released.json("approve")["exit"], box.read("WORKFLOWS/note.md")) == (0, upper)
    listed, _ = read_alike(released, box, ["variants", "list"], ["runs"])
    first, second = (variant["id"] for variant in listed["variants"])
    read_alike(released, box, ["variants", "show", second])
    assert box.json("variants", "rollback", "note")["restored"] == first
    assert box.read("WORKFLOWS/note.md") == plain


def test_the_playbooks_that_the_release_shipped(released, box, release):
    box.sh(f"cp -R '{release}'/{{SOUL.md,TOOLS.md,MEMORY.md,task.md,WORKFLOWS,SKILLS}} .")
    assert (released.json("lint")["exit"], box.json("lint")["exit"]) == (0, 0)
    (skills,) = read_alike(released, box, ["skills"])
    assert len(skills["skills"]) == len(list(box.root.glob("SKILLS/*/SKILL.md"))) > 0
