"""The shipped skills, each case solved by a scripted model that follows the skill's recipe."""

import re
import shutil
import subprocess

import pytest

from support.box import REPOSITORY
from support.model_server import done, shell

BISECT = """here=$PWD; work=$(mktemp -d) && git clone -q . "$work" && cd "$work"
git bisect start HEAD $(git rev-list --max-parents=0 HEAD)
git bisect run sh -c '{}'
git rev-parse refs/bisect/bad > "$here/culprit.txt"
""".format
MERGE = "printf '{0}' > {1} && git add {1} && git commit --no-edit".format
PROFILE = "python3 SKILLS/profile-csv/scripts/profile_csv.py"
SOLUTIONS = {
    "bisect-regression": [
        BISECT('test "$(sh total.sh)" = 6'),
        BISECT("sh ready.sh"),
        BISECT('sh -n greet.sh || exit 125; test "$(sh greet.sh)" = hello'),
    ],
    "resolve-conflicts": [
        MERGE(r"click\nurllib3\nrich\n", "needs.txt"),
        MERGE(r"serve --port 8080 --workers 8\n", "start.txt"),
        MERGE(r'name=world\necho "hello $name"\necho "bye $name"\n', "hello.sh"),
    ],
    "edit-csv": [
        "grep -E 'country$|,FR$' shops.csv > french.csv",
        "echo 1200.35 > total.txt",
        "grep -v again tickets.csv > unique.csv",
    ],
    "profile-csv": [
        f"{PROFILE} orders.csv --out profile.md",
        f"{PROFILE} visits.csv --dates dmy --out profile.md",
        f"{PROFILE} towns.csv --encoding cp1251 --out profile.md",
    ],
}


@pytest.mark.parametrize("number", range(3))
@pytest.mark.parametrize("skill", SOLUTIONS)
def test_each_case_fails_as_set_up_and_can_be_solved(box, model, skill, number):
    shutil.copytree(REPOSITORY / "SKILLS", box.root / "SKILLS")
    case = box.read(f"SKILLS/{skill}/EXAMPLES.md").split("\n## ")[number + 1]
    setup, check = re.findall(r"(?s)```sh (?:setup|check)\n(.*?)```", case)
    box.sh(setup)
    with pytest.raises(subprocess.CalledProcessError):
        box.sh(check)
    model.script(shell(SOLUTIONS[skill][number]), done())
    task = case.split("```")[0].partition("\n")[2]
    result = box.run(f"{task}\n## Done when\n```sh check\n{check}```\n")
    assert result["status"] == "achieved", result["message"]
    assert f"- skill {skill}:" in model.heard(0)


def test_they_pass_lint(box):
    shutil.copytree(REPOSITORY / "SKILLS", box.root / "SKILLS")
    assert box.json("lint")["findings"] == []
