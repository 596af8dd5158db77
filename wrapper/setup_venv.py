"""Bring a checkout's .venv in line with requirements.lock. `./agent` runs this when it differs.

With --dev, it then adds requirements-dev.lock: the development tools and the light extras.
"""

import compileall
import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LOCK = ROOT / "requirements.lock"
DEV_LOCK = ROOT / "requirements-dev.lock"
VENV = ROOT / ".venv"
PYTHON = VENV / "bin/python"
INSTALLED = VENV / "installed.lock"
INSTALLED_DEV = VENV / "installed-dev.lock"
UNFINISHED = VENV / "unfinished"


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
    }
    files[f"{info}/RECORD"] = "".join(f"{name},,\n" for name in [*files, f"{info}/RECORD"])
    for older in packages.glob("mdos-*.dist-info"):
        shutil.rmtree(older)
    (packages / info).mkdir()
    for name, text in files.items():
        (packages / name).write_text(text)


def install(turn: int, lock: Path) -> None:
    installer: tuple[str | Path, ...]
    if uv := shutil.which("uv"):
        installer = (uv, "pip", "install", "--compile-bytecode", "--python", PYTHON)
    else:
        run(turn, "install uv, or Python's venv package (python3-venv)", PYTHON, "-Im", "ensurepip")
        installer = (PYTHON, "-Im", "pip", "install", "--no-input")
    retry = "check the network and your package index settings, then run this again"
    run(turn, retry, *installer, "--no-deps", "--requirement", lock)


def set_up(turn: int) -> None:
    pins = LOCK.read_bytes()
    if PYTHON.exists() and INSTALLED.exists() and INSTALLED.read_bytes() == pins:
        return
    if os.environ.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        raise SetUpFailed(
            "it installs packages, and Codex's sandbox has no network\n"
            f"  fix: run `{ROOT / 'agent'} --version` once outside the sandbox"
        )
    uv = shutil.which("uv")
    say(f"setting up {VENV} with {'uv' if uv else 'pip, which takes a minute or two'}")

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

    INSTALLED_DEV.unlink(missing_ok=True)
    install(turn, LOCK)
    link_source()
    compileall.compile_dir(ROOT / "wrapper/mdos", quiet=2)
    UNFINISHED.write_bytes(pins)
    UNFINISHED.replace(INSTALLED)
    say("ready")


def add_development_tools(turn: int) -> None:
    pins = DEV_LOCK.read_bytes()
    if not INSTALLED_DEV.exists() or INSTALLED_DEV.read_bytes() != pins:
        say("adding the development tools")
        install(turn, DEV_LOCK)
        INSTALLED_DEV.write_bytes(pins)


if __name__ == "__main__":
    try:
        held = take_turn()
        set_up(held)
        if "--dev" in sys.argv:
            add_development_tools(held)
    except (SetUpFailed, OSError) as error:
        say(f"the set-up failed\n{error}")
        sys.exit(5)
    except KeyboardInterrupt:
        sys.exit(130)
