"""Bring a checkout's .venv in line with requirements.lock. `./agent` runs this when it differs.

It leaves out the heavy packages that a scripted run never uses, until mdos calls it with the name
of one. --all installs them now, and --dev also adds the development tools and the light extras.
"""

import argparse
import compileall
import fcntl
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOCK = ROOT / "requirements.lock"
DEV_LOCK = ROOT / "requirements-dev.lock"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
INSTALLED = VENV / "installed.lock"
INSTALLED_DEV = VENV / "installed-dev.lock"
UNFINISHED = VENV / "unfinished"
HEAVY = ("litellm", "mcp", "trafilatura")
PENDING = VENV / "pending"
"""Has an empty file for each of HEAVY that is yet to be installed. mdos looks here too."""


class SetUpFailed(Exception):
    """What went wrong, and the fix."""


def say(text: str) -> None:
    print(f"mdos: {text}", file=sys.stderr, flush=True)


def run(turn: int, fix: str, *command: str | Path) -> None:
    """The child shares the `turn` lock, so it stays held if only this process is killed."""
    finished = subprocess.run(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, pass_fds=[turn]
    )
    if finished.returncode:
        output = finished.stdout.decode(errors="replace").strip().splitlines()
        raise SetUpFailed("\n".join([*output[-15:], f"  fix: {fix}"]))


def take_turn() -> int:
    descriptor = os.open(__file__, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        say("waiting for another set-up to finish")
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def link_source() -> None:
    """An editable install by a relative path: a checkout that is copied runs its own code."""
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(VENV)}))
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    info = f"mdos-{version}.dist-info"
    files = {
        "mdos.pth": os.path.relpath(ROOT / "wrapper", packages) + "\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: mdos\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    for older in packages.glob("mdos-*.dist-info"):
        shutil.rmtree(older)
    (packages / info).mkdir()
    for name, text in files.items():
        (packages / name).unlink(missing_ok=True)  # A copied environment may share it by a link.
        (packages / name).write_text(text)


def pins_for(heavy: Collection[str]) -> set[str]:
    """The lock's pins, less those that only the other heavy packages need, by its `via` notes."""
    rows = []
    for line in LOCK.read_text("utf-8-sig").splitlines():
        pin, _, via = line.partition("#")
        users = {user.split()[0] for user in via.removeprefix(" via").split(",") if user.strip()}
        if pin.strip():
            rows.append((pin.strip(), pin.partition("==")[0], users or {"mdos"}))
    names, left_out = {"mdos"}, set(HEAVY).difference(heavy)
    while more := {name for _, name, users in rows if users & names} - names - left_out:
        names |= more
    return {pin for pin, name, _ in rows if name in names}


def heavy_installed() -> list[str]:
    return [name for name in HEAVY if not (PENDING / name).exists()]


def need_network() -> None:
    if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        raise SetUpFailed(
            "it installs packages, and Codex's sandbox has no network\n"
            f"  fix: run `{everything()}` once outside the sandbox"
        )


def everything() -> str:
    """The command after which nothing more has to be installed."""
    python = PYTHON if INSTALLED.exists() else Path(sys.executable).resolve()
    return shlex.join([str(python), str(ROOT / "wrapper/setup_venv.py"), "--all"])


def install(turn: int, pins: Collection[str], *, late: bool = False) -> None:
    """`late` packages replace what a killed install left, and are compiled only as they are used.

    Compiling is most of pip's time, and mdos imports a small part of them.
    """
    installer: list[str | Path]
    if uv := shutil.which("uv"):
        installer = [uv, "pip", "install", "--python", PYTHON]
        installer += ["--reinstall"] if late else ["--compile-bytecode"]
    else:
        run(turn, "install uv, or Python's venv package (python3-venv)", PYTHON, "-Im", "ensurepip")
        installer = [PYTHON, "-Im", "pip", "install", "--no-input"]
        installer += ["--force-reinstall", "--no-compile"] if late else []
    retry = (
        "check the network and your package index settings, then run this again. "
        f"If this is an agent's sandbox, run `{everything()}` once outside it"
    )
    if pins:
        run(turn, retry, *installer, "--no-deps", *sorted(pins))


def set_up(turn: int) -> None:
    pins = LOCK.read_bytes()
    if PYTHON.exists() and INSTALLED.exists() and INSTALLED.read_bytes() == pins:
        return
    need_network()
    say(f"setting up {VENV} with {'uv' if shutil.which('uv') else 'pip'}")

    # A sound environment is updated in place, which keeps extras that took minutes to build.
    rebuild = UNFINISHED.exists() or not PYTHON.exists()
    VENV.mkdir(exist_ok=True)
    UNFINISHED.touch()
    INSTALLED.unlink(missing_ok=True)
    if rebuild:
        base = os.path.realpath(sys.executable)
        for folder in ("bin", "lib"):
            shutil.rmtree(VENV / folder, ignore_errors=True)
        run(turn, f"remove {VENV}", base, "-Im", "venv", "--without-pip", VENV)
        PENDING.mkdir(exist_ok=True)
        for name in HEAVY:
            (PENDING / name).touch()

    INSTALLED_DEV.unlink(missing_ok=True)
    with ThreadPoolExecutor() as meanwhile:
        meanwhile.submit(compileall.compile_dir, ROOT / "wrapper", quiet=2)
        install(turn, pins_for(heavy_installed()))
    link_source()
    UNFINISHED.write_bytes(pins)
    UNFINISHED.replace(INSTALLED)
    say("ready")


def add_heavy(turn: int, names: Collection[str]) -> None:
    there = heavy_installed()
    if wanted := [name for name in names if name not in there]:
        need_network()
        if not os.access(PENDING, os.W_OK):
            fix = f"run `{everything()}` once, outside any sandbox and as its owner"
            raise SetUpFailed(f"{VENV} cannot be written\n  fix: {fix}")
        say(f"installing {', '.join(wanted)} into {VENV}, once")
        install(turn, pins_for([*there, *wanted]) - pins_for(there), late=True)
        for name in wanted:
            (PENDING / name).unlink()


def add_development_tools(turn: int) -> None:
    pins = DEV_LOCK.read_bytes()
    if not INSTALLED_DEV.exists() or INSTALLED_DEV.read_bytes() != pins:
        say("adding the development tools")
        install(turn, [f"--requirement={DEV_LOCK}"])
        INSTALLED_DEV.write_bytes(pins)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("heavy", nargs="?", choices=HEAVY)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--dev", action="store_true")
    given = parser.parse_args()
    try:
        held = take_turn()
        set_up(held)
        add_heavy(held, [name for name in HEAVY if given.all or given.dev or name == given.heavy])
        if given.dev:
            add_development_tools(held)
    except (SetUpFailed, OSError) as error:
        if given.heavy:
            print(error)  # mdos makes it part of its own error.
        else:
            say(f"the set-up failed\n{error}")
        sys.exit(5)
    except KeyboardInterrupt:
        sys.exit(130)
