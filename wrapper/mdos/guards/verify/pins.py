"""What checks rely on, as far as a file's name and the checks' commands tell."""

import json
import posixpath
import re
from collections.abc import Callable, Collection
from typing import Any

from mdos.core.journal import Change, content_of, is_file
from mdos.system.shell import Invoked

Read = Callable[[str | None], bytes | None]

_CODE = r"\.(py|[cm]?[jt]sx?|go|rs|rb|php|java|kt|scala|groovy|cs|swift|c|cc|cpp|exs?|dart|lua|sh)"
_TEST_NAME = re.compile(
    rf"(tests?|test[_-].*|.*[_.-](test|tests|spec|unittest|cy)){_CODE}"
    r"|(.*(Tests?|Spec|[a-z]IT)|Test[A-Z].*)\.(java|kt|scala|groovy|cs|swift|php)"
    r"|test-.*\.[rR]|.*\.(bats|feature|snap|golden)"
)
_TEST_FOLDER = re.compile(
    r"[Tt]ests?|spec|e2e|cypress|test_?data|__(tests|snapshots|mocks|fixtures)__|.+\.Tests"
    r"|(unit|integration)[_-]tests?"
)
_GENERATED = re.compile(r"(^|/)(__pycache__|node_modules|\.pytest_cache|\.?venv|\.tox)/|\.pyc$")
_PYTHON_SETTINGS = re.compile(r"conftest\.py|\.?pytest\.(ini|toml)|(site|user)customize\.py")
_NODE_SETTINGS = re.compile(
    r"(jest|vitest|playwright|cypress|ava)\.(config|setup|workspace)\.\w+|karma\.conf\.\w+"
    r"|\.mocharc\.\w+|setupTests\.\w+"
)
_OTHER_SETTINGS = re.compile(
    r"noxfile\.py|\.coveragerc|\.rspec|phpunit\.xml(\.dist)?|nextest\.toml"
)
_SHARED = {
    "pyproject.toml": ("tool.pytest", "tool.tox", "tool.coverage"),
    "Cargo.toml": ("test", "package.autotests", "lib.test", "lib.doctest", "lib.harness"),
    "package.json": ("jest", "mocha", "ava", "vitest", "c8", "nyc"),
}
_TEST_SECTION = re.compile(r"(tool:)?pytest|tox|testenv.*|tox:.*|coverage:.*")
_PYTHON_RUNNERS = {"pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "tox", "nox"}
_NODE_RUNNERS = {"jest", "vitest", "mocha", "ava", "playwright", "cypress", "karma"}
TEST = "it is a test, or a test's fixture, from before the run"


class Pins:
    def __init__(self, runs: Invoked, existed: Collection[str], read: Read) -> None:
        self.runs = runs
        self.existed = existed
        self.read = read

    def why(self, change: Change) -> str:
        path, name = change.path, posixpath.basename(change.path)
        same = content_of(change.before) and content_of(change.before) == content_of(change.after)
        if same or _GENERATED.search(path):  # A change of mode alone alters no test.
            return ""
        if is_file(change.before):
            if self.runs.script(path):
                return "a check runs it"
            if _is_settings(name):
                return "it holds test-runner settings"
            if is_test(path):
                return TEST
        elif self._hijacks(path):
            return "it is new, and changes how the checks run what was there before"
        if name in _SHARED or name in ("setup.cfg", "tox.ini"):
            before, after = (self._test_part(path, e) for e in (change.before, change.after))
            if before != after and (is_file(change.before) or self._tests_near(path)):
                return "its test settings or the scripts that a check runs changed"
        return ""

    def _hijacks(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if self.runs.script(path) and self.runs.overrides(path, self.existed):
            return True
        python = self.runs.may_use(_PYTHON_RUNNERS)
        if re.fullmatch(r"(site|user)customize\.py", name):
            return python and any(p.endswith(".py") and is_test(p) for p in self.existed)
        if python and _PYTHON_SETTINGS.fullmatch(name):
            return self._tests_near(path, ".py")
        if _NODE_SETTINGS.fullmatch(name):
            return self.runs.may_use(_NODE_RUNNERS) and self._tests_near(path)
        if _OTHER_SETTINGS.fullmatch(name):
            return self.runs.may_use({"rspec", "phpunit", *_PYTHON_RUNNERS}) and (
                self._tests_near(path)
            )
        if name in ("__init__.py", "__main__.py"):
            folder, name = posixpath.split(folder)
        elif not name.endswith(".py"):
            return False
        shadows = name.removesuffix(".py") in _PYTHON_RUNNERS and folder in self.runs.folders
        return shadows and python

    def _tests_near(self, path: str, suffix: str = "") -> bool:
        """Whether tests from before the run lie in or below the folder of `path`."""
        folder = path[: path.rfind("/") + 1]
        return bool(self.runs.programs) and any(
            other.startswith(folder)
            and other.endswith(suffix)
            and is_code(other)
            and is_test(other)
            and not _GENERATED.search(other)
            for other in self.existed
        )

    def _test_part(self, path: str, entry: str | None) -> Any:
        """What a file of mixed settings says about tests. One that is unreadable counts whole."""
        import configparser
        import tomllib

        if entry is None:
            return {}
        if (content := self.read(entry)) is None:
            return entry
        name = posixpath.basename(path)
        try:
            text = content.decode("utf-8-sig")
            if name not in _SHARED:
                ini = configparser.RawConfigParser(strict=False, allow_no_value=True)
                ini.read_string(text)
                return {s: dict(ini[s]) for s in ini.sections() if _TEST_SECTION.fullmatch(s)}
            data = json.loads(text) if name == "package.json" else tomllib.loads(text)
        except (ValueError, RecursionError, configparser.Error):
            return content
        part = {key: _dig(data, key) for key in _SHARED[name]}
        if isinstance(scripts := _dig(data, "scripts"), dict):
            part["scripts"] = _scripts_reached(scripts, self.runs.package_scripts)
        return {key: value for key, value in part.items() if value not in (None, {})}


def is_code(path: str) -> bool:
    return bool(re.search(f"{_CODE}$", path))


def is_generated(path: str) -> bool:
    return bool(_GENERATED.search(path))


def _is_settings(name: str) -> bool:
    return any(p.fullmatch(name) for p in (_PYTHON_SETTINGS, _NODE_SETTINGS, _OTHER_SETTINGS))


def is_test(path: str) -> bool:
    *folders, name = path.split("/")
    if name.lower().startswith("readme") or ("spec" in folders[-1:] and name.endswith(".md")):
        return False
    return bool(_TEST_NAME.fullmatch(name)) or any(map(_TEST_FOLDER.fullmatch, folders))


def _dig(data: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _scripts_reached(scripts: dict[str, Any], asked: set[str]) -> dict[str, Any]:
    """The test script and those `asked` for, with their hooks and the scripts that they name."""
    reached: dict[str, Any] = {}
    waiting = ["test", *asked]
    while waiting:
        wanted = waiting.pop()
        for name in scripts.keys() - reached.keys():
            hook = name in (wanted, f"pre{wanted}", f"post{wanted}")
            if hook or (wanted.endswith("*") and name.startswith(wanted.rstrip("*"))):
                reached[name] = scripts[name]
                if re.search(r"\b(npm|yarn|pnpm|bun|run-[sp])\b", str(scripts[name])):
                    waiting += re.findall(r"[\w:.-]+\**", str(scripts[name]))
    return reached
