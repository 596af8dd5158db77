"""A workspace of 10,000 entries and 1,000 skills, with the reworded queries' targets among them.

The others are generated from the vocabulary of the same trade, so that they compete for the
queries' words.
"""

import random
from pathlib import Path

from mdos.system.common import Workspace
from mdos.workspace.config import Settings
from mdos.workspace.memory import briefing, offers_text

OWNERS = """staging production billing checkout search mobile desktop analytics payments orders
customer vendor legacy nightly weekly internal public admin gateway worker docker python github
marketing support warehouse login signup email reporting inventory shipping partner sandbox"""
THINGS = """database service API endpoint job script build test suite cache index queue bucket
page dashboard report export import migration certificate backup log image template branch
repository config account table client server pipeline release document form model app file"""
SAYINGS = (
    "The {a} {x} is deployed after the {b} {y} on day {n}.",
    "The {a} {x} fails when the {b} {y} takes more than {n} seconds.",
    "Changes to the {a} {x} are reviewed by team {n}, who own the {b} {y}.",
    "The {a} {x} keeps {n} versions of each {b} {y}.",
    "Restart the {a} {x} if the {b} {y} reports error {n}.",
    "The {a} {x} is written to the {b} {y} every {n} minutes.",
    "Users of the {a} {x} need role {n} to update the {b} {y}.",
    "The old {a} {x} was replaced by a new {b} {y} in week {n}.",
)
VERBS = """create check convert analyse generate review debug measure document clean merge
schedule compare extract configure monitor plan draft find translate"""


def reworded(kind):
    """The (target, tuning query, held-out query) rows for `entry` or `skill`."""
    lines = (Path(__file__).parent / "reworded.txt").read_text().splitlines()
    return [tuple(line.split(" | ")[1:]) for line in lines if line.startswith(kind)]


def fill(root, entries=10_000, skills=1_000):
    chance = random.Random(0)

    def words():
        (a, b), (x, y) = chance.sample(OWNERS.split(), 2), chance.sample(THINGS.split(), 2)
        return {"a": a, "b": b, "x": x, "y": y, "n": chance.randrange(2, 500)}

    statements = [target for target, *_ in reworded("entry")]
    while len(statements) < entries:
        statements.append(chance.choice(SAYINGS).format(**words()))
    chance.shuffle(statements)
    (root / "MEMORY.md").write_text(
        "".join(
            f"- Type: Fact\n  Statement: {statement}\n  Source: user\n  Date: 2026-01-05\n"
            for statement in statements
        )
    )
    described = dict(target.split(": ", 1) for target, *_ in reworded("skill"))
    while len(described) < skills:
        verb, other = chance.sample(VERBS.split(), 2)
        saying = "{0} the {a} {x} and {1} its {y}. Use when the {b} {y} changes."
        chosen = words()
        name = f"{verb}-{chosen['a']}-{chosen['x']}".lower()
        described[name] = saying.format(verb.title(), other, **chosen)
    for name, description in described.items():
        (root / "SKILLS" / name).mkdir(parents=True)
        (root / "SKILLS" / name / "SKILL.md").write_text(
            f"---\nname: {name}\ndescription: {description}\n---\n# {name}\n\n## Steps\n\nDo it.\n"
        )


def misses(root, kind, *, held_out, most=None):
    """The queries whose target is not in what a run would be given."""
    workspace, missed = Workspace(root), []
    for target, *queries in reworded(kind)[:most]:
        query = queries[held_out]
        if kind == "entry":
            found = target in briefing(workspace, query)
        else:
            found = f"- skill {target.split(':')[0]}:" in offers_text(workspace, Settings(), query)
        if not found:
            missed.append(query)
    return missed
