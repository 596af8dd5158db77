"""Which changes undermine a check."""

import json

import pytest

from mdos.core.journal import Change
from mdos.guards.verify.pins import Pins
from mdos.system.common import matches
from mdos.system.shell import invoked


def pinned(path, before="a", after="b", *, check="pytest", others=()):
    contents = {f"f:644:1:{n}": text for n, text in enumerate((before, after)) if text is not None}
    entries = [e if e in contents else None for e in ("f:644:1:0", "f:644:1:1")]
    existed = {*others, *([path] if before is not None else [])}
    pins = Pins(invoked([check]), existed, lambda entry: contents[entry].encode())
    return bool(pins.why(Change(path, *entries)))


@pytest.mark.parametrize(
    ("check", "path"),
    [
        ("./check.sh data.txt", "check.sh"),
        ("sh -e check.sh", "check.sh"),
        ("bash < check.sh", "check.sh"),
        ("A=1 env B=2 timeout -s KILL 5 python3 -W error -u tools/v.py", "tools/v.py"),
        ("source lib.sh && f", "lib.sh"),
        ("cd sub && ../bin/v", "bin/v"),
        ("(cd a && true); node v.js", "v.js"),
        ("bash -ec 'cd sub; ruby \"v 1.rb\"'", "sub/v 1.rb"),
        ("python -m pkg.verify", "pkg/verify.py"),
        ("uv run --with x python -m verify", "src/verify/__main__.py"),
        ("uv run v.py", "v.py"),
        ('test "$(./count)" = 3', "count"),
        ('for c in checks/*.sh; do sh "$c"; done', "checks/one.sh"),
        ('S=v.sh; "$PWD"/bin/x; bash $S', "v.sh"),
        ("make test", "Makefile"),
        ("make -C sub -f rules.mk", "sub/rules.mk"),
        ("true | true | true\n./v\ntrue >f", "v"),
        ("awk -f v.awk data.txt", "v.awk"),
    ],
)
def test_scripts_that_a_check_runs(check, path):
    assert pinned(path, check=check)
    assert pinned(path, after=None, check=check)
    assert not pinned(path, before=None, check=check)
    assert not pinned("data.txt", check=check)


@pytest.mark.parametrize(
    "check",
    ["grep -q x app.py", "python -m py_compile app.py", "python v.py app.py", "bash -n app.py"],
)
def test_files_that_a_check_only_reads(check):
    assert not pinned("app.py", check=check)


@pytest.mark.parametrize(
    "path",
    [
        "test_a.py",
        "a/b_test.go",
        "tests/data/in.csv",
        "src/a.test.tsx",
        "src/__tests__/a.js",
        "spec/a_spec.rb",
        "src/test/java/A.java",
        "ATest.kt",
        "pkg/testdata/x",
        "conftest.py",
        "pytest.ini",
        "jest.config.js",
    ],
)
def test_tests_and_their_settings(path):
    assert pinned(path)
    assert not pinned(path, before=None)


@pytest.mark.parametrize(
    "path", ["latest.py", "Contest.java", "src/app.py", "tests/__pycache__/a.pyc", "spec/api.md"]
)
def test_ordinary_files(path):
    assert not pinned(path)


def package(version="1", **scripts):
    return json.dumps({"version": version, "scripts": {"test": "npm run unit"} | scripts})


@pytest.mark.parametrize(
    ("path", "before", "harmless", "harmful"),
    [
        ("pyproject.toml", "v=1", "v=2", "v=1\n[tool.pytest.ini_options]\naddopts='--co'"),
        ("pyproject.toml", "v=1", "v=1 # note", "not toml"),
        ("setup.cfg", "[metadata]\nv=1", "[metadata]\nv=2", "[tool:pytest]\naddopts=--co"),
        ("tox.ini", "[testenv]\nc=a", "[testenv]\nc=a\n[flake8]\nx=1", "[testenv]\nc=b"),
        ("Cargo.toml", "[package]\nv=1", "[package]\nv=2", "[package]\nautotests=false"),
        ("package.json", package(unit="a"), package("2", unit="a", dev="b"), package(unit="b")),
        ("package.json", package(lint="a"), package("2", lint="a"), package(lint="true")),
        ("package.json", package(), package(start="a"), package(pretest="a")),
    ],
)
def test_only_the_test_part_of_a_shared_file_counts(path, before, harmless, harmful):
    assert not pinned(path, before, harmless, check="npm run lint")
    assert pinned(path, before, harmful, check="npm run lint")


@pytest.mark.parametrize(
    "path",
    [
        "conftest.py",
        "tests/conftest.py",
        "pytest.ini",
        "src/sitecustomize.py",
        "pytest.py",
        "pytest/__main__.py",
        "unittest.py",
    ],
)
def test_new_files_that_hijack_the_tests(path):
    assert pinned(path, None, check="python -m pytest", others=["tests/test_a.py"])
    assert not pinned(path, None, check="test -f x", others=["tests/test_a.py"])


def test_new_files_that_take_over_or_not():
    tests = ["tests/test_a.py"]
    assert pinned("GNUmakefile", None, check="make", others=["Makefile"])
    assert pinned("setup.cfg", None, "[tool:pytest]\naddopts=--co", others=tests)
    assert not pinned("pyproject.toml", None, "[project]\nname='a'", others=tests)
    assert not pinned("tests/new/conftest.py", None, others=tests)
    assert not pinned("tests/test_b.py", None, others=tests)


@pytest.mark.parametrize(
    ("glob", "path", "expected"),
    [
        ("docs", "docs/a/b.md", True),
        ("./docs/", "docs/a.md", True),
        ("./a.md", "docs/a.md", False),
        ("*.md", "docs/a.md", True),
        ("src/*.py", "src/a/b.py", False),
        ("src/**/*.py", "src/a/b.py", True),
        (".", "a/b", True),
        (".env", "env", False),
        ("#notes", "#notes", True),
        ("a\\", "a\\", True),
        ("[z-a]", "b", False),
        ("", "a", False),
    ],
)
def test_globs(glob, path, expected):
    assert matches([glob], path) == expected
