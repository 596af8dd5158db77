"""Runs a run's commands: it keeps one helper in the sandbox, and renews it when it goes stale."""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdos.system.common import MdosError, can_write, digest, user_cache, within
from mdos.system.sandbox import bubblewrap, registries
from mdos.system.sandbox.choose import choose
from mdos.system.sandbox.environment import PROXIES, environment, in_copy
from mdos.system.sandbox.fence import Fence, Finished, Grants
from mdos.system.sandbox.layout import Layout, Planner, bound_sockets
from mdos.system.sandbox.process import TMP_SUFFIX, Helper, NotStarted
from mdos.system.sandbox.record import Record
from mdos.system.sandbox.tmp import TMP, PrivateTmp
from mdos.system.shell.bash import find_bash
from mdos.system.snapshots import remove_tree

if TYPE_CHECKING:
    from mdos.system.sandbox.job import Job
    from mdos.system.sandbox.ports import Switchboard, Wiring

_LONGEST = 365 * 86400.0  # select() refuses an endless timeout.
_STARTS = 3  # A path can vanish between being listed and being mounted.


def open_sandbox(fence: Fence, mode: str, record: Record | None = None) -> "Sandbox":
    """The sandbox for a run, by the `sandbox` setting. It starts up in the background."""
    return Sandbox(fence, choose(mode), record)


def project_cache(project: Path) -> Path:
    """Where a project's commands keep their caches from run to run."""
    return user_cache().resolve() / "projects" / digest(str(project))


def _shared_go_cache(fence: Fence) -> Path | None:
    """A copy that may see its original's builds is spared compiling Go's standard library again.

    Go files a build under its content, so one version of the code never stands in for another.
    """
    if fence.copy is None:
        return None
    builds = project_cache(fence.copy.original) / "go-build"
    return builds if builds.is_dir() and not any(map(builds.is_relative_to, fence.hidden)) else None


class Sandbox:
    """Runs a run's commands one at a time, apart from its `jobs`, which are in the background.

    `temp` is their TMPDIR; it lasts until `close` or an interruption. `holds_read_only` says
    whether the fence's read-only paths are out of their reach. `tmp` is their own /tmp, if
    they have one.
    """

    def __init__(self, fence: Fence, name: str, record: Record | None = None) -> None:
        self.fence, self.name, self.record = fence, name, record
        self.temp = _make_temp(fence.project)
        self._own: tuple[Path, ...] = (self.temp,)
        self._caches: dict[str, str] = {}
        self._planner: Planner | None = None
        if name not in ("off", "none"):
            cache = project_cache(fence.project)
            lasting = not cache.is_relative_to(fence.project) and can_write(cache)
            self._own += (cache,) if lasting else ()
            self._caches = fence.furnish(cache if lasting else self.temp / "cache", self.temp)
            if lasting and (builds := _shared_go_cache(fence)):
                self._own += (builds,)
                self._caches["GOCACHE"] = str(builds)
            self._planner = Planner(fence, self._own)
        self.tmp = self._private_tmp()
        self.jobs: dict[str, Job] = {}
        self._started = 0
        self._mounted: dict[Job, dict[str, int]] = {}
        self._switchboard: Switchboard | None = None
        if name == "bubblewrap" and self._planner and self._planner.ports:
            self._link()
        self.holds_read_only = self._can_hold()
        self._helper: Helper | None = None
        self._layout: Layout | None = None
        self._basis: object = None
        self._pins: list[int] = []
        self._current(Grants())

    @property
    def confines(self) -> bool:
        return self._planner is not None

    def records(self, grants: Grants) -> bool:
        """Whether it will be seen what a command writes."""
        return self._current(grants).listens

    def run(
        self, script: str, *, variables: Mapping[str, str], timeout: float, grants: Grants
    ) -> Finished:
        """Run `script` in bash from the project's root, and end all that it started."""
        if "\0" in script:
            return Finished(126, b"bash cannot run a command that holds a NUL byte\n")
        request, env = self._request(script, variables, timeout, grants)
        return self._watched(lambda: self._send(request, grants), script, env, grants)

    def start(
        self, script: str, *, variables: Mapping[str, str], patience: float, grants: Grants
    ) -> Finished:
        """Run `script` in the background, and give what it has done by when it has settled.

        Unless it is over by then, it is in `jobs` until `stop` or `close`.
        """
        from mdos.system.sandbox.job import Job

        request, env = self._request(script, variables, _LONGEST, grants)
        self._started += 1
        if self.name == "bubblewrap":
            self._link().keep_updated()

        def begin() -> Finished:
            self._send(request | {"script": b":"}, grants)  # So its helper is known to be up.
            log = self.temp / f"background-{self._started}.log"
            log.unlink(missing_ok=True)
            assert self._helper
            job = self.jobs[script] = Job(self._helper, request, log)
            self._helper = None
            self._mounted[job] = self._planner.existing() if self._planner else {}
            job.settle(patience)
            if not job.result:
                return Finished(0, job.output)
            result = replace(job.result, output=job.output + job.result.output, left_running=False)
            self.stop(script)
            return result

        return self._watched(begin, script, env, grants)

    def stop(self, script: str) -> None:
        """End the background command `script`, if there is one."""
        if job := self.jobs.pop(script, None):
            self._mounted.pop(job, None)
            job.stop()

    def reaches(self, ports: Collection[str]) -> bool:
        """Whether a call to these loopback ports can only come to a server of the run's own."""
        if self.name == "bubblewrap":
            return True
        if self.name != "landlock" and not self.jobs:
            return False
        from mdos.system.sandbox.listeners import listening, served_under

        own = served_under(job.helper.keeper for job in self.jobs.values())
        return all(inode in own for inode, port in listening().items() if str(port) in ports)

    def close(self) -> None:
        if self._switchboard:
            self._switchboard.close()
        for script in list(self.jobs):
            self.stop(script)
        if self._helper:
            self._helper.stop()
        self._retire()
        for folder in (self.temp, Path(f"{self.temp}{TMP_SUFFIX}")):
            remove_tree(folder)

    def _private_tmp(self) -> PrivateTmp | None:
        """None also where the person has opened the machine's /tmp, or the project holds it."""
        opened = map(os.path.realpath, (self.fence.project, *self.fence.writable))
        if self.name != "bubblewrap" or any(within(TMP, folder) for folder in opened):
            return None
        assert self._planner
        tmp = PrivateTmp(Path(f"{self.temp}{TMP_SUFFIX}"))
        tmp.show(self._planner.relied_on)
        tmp.show_named(environment(self.fence.project, self.temp, self.fence.env).values())
        return tmp if os.path.isdir(TMP) else None

    def _request(
        self, script: str, variables: Mapping[str, str], timeout: float, grants: Grants
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """What to ask of the helper, and the variables in it."""
        online = grants.network or "all" in self.fence.network
        named = (*self.fence.env, *grants.env, *(PROXIES if online else ()))
        named += tuple(registries.needless(grants.read))
        env = environment(self.fence.project, self.temp, named)
        if self.confines and not online:  # `uv run` builds the project afresh, from the network.
            env["UV_NO_SYNC"] = "1"
        env |= {name: path for name, path in self._caches.items() if name not in named}
        if self.confines and not self.tmp:  # Java takes no notice of TMPDIR.
            options = f'"-Djava.io.tmpdir={self.temp}" {env.get("JAVA_TOOL_OPTIONS", "")}'
            env["JAVA_TOOL_OPTIONS"] = options.strip()
        env, folder = self.fence.with_variables(env, variables), self.fence.project
        if copy := self.fence.copy:
            # Its files change faster than the stamps in Python's bytecode can tell.
            script, env = copy.moved(script), in_copy(env, copy) | {"PYTHONDONTWRITEBYTECODE": "1"}
            folder = copy.original if copy.alias else folder
        if self.tmp and self._planner:
            self.tmp.show(self._planner.granted((*grants.read, *grants.write)))
            self.tmp.show_named([script, *env.values()])
        request = {
            "bash": find_bash(),
            "script": _encode(script),
            "env": {_encode(name): _encode(text) for name, text in env.items()},
            "folder": str(folder),
            "timeout": min(timeout, _LONGEST),
        }
        if self.record:
            request["terms"] = self.record.terms(str(folder), str(self.fence.project))
        return request, env

    def _watched(
        self, work: Callable[[], Finished], script: str, env: Mapping[str, str], grants: Grants
    ) -> Finished:
        """Do `work`, and say if the fence was in its way."""
        if self._planner and self._planner.git.protected and not self.records(grants):
            with self._planner.git.restoring(self.name == "bubblewrap") as changed:
                result = work()
            if changed:
                why = f"no command may change {changed[0]}, so it was put back"
                output = result.output + _encode(f"\n[{why}]\n")
                return replace(result, exit=result.exit or 1, output=output, blocked=why)
        else:
            result = work()
        if grants.look_only and self.confines and self._tried_to_write(result):
            return replace(result, wrote=True)
        return (
            replace(result, blocked=self._explain(result, script, env)) if result.exit else result
        )

    def _send(self, request: dict[str, Any], grants: Grants) -> Finished:
        for _ in range(_STARTS - 1):
            with suppress(NotStarted):
                return self._current(grants).run(request)
        if self.name == "bubblewrap":
            bubblewrap.problem(afresh=True)  # So that the next run chooses anew.
        return self._current(grants).run(request)

    def _current(self, grants: Grants) -> Helper:
        """A helper whose sandbox fits `grants`, and the machine as it now is."""
        for folder in (*self._own, *([self.tmp.folder] if self.tmp else ())):
            if not os.path.isdir(folder):  # A command or the user may have removed it.
                folder.mkdir(mode=0o700, parents=True)
        planner, linked = self._planner, self._switchboard is not None
        existing = planner.existing() if planner else {}
        sockets = bound_sockets() if self.name == "bubblewrap" else {}
        shown = self.tmp.shown() if self.tmp else {}
        grants = replace(grants, env=tuple({"SSH_AUTH_SOCK"}.intersection(grants.env)))
        # A listener keeps an ordinary user from sudo, which a sandbox does anyway.
        needs_sudo = grants.other_user and not planner and os.geteuid() != 0
        listen = bool(self.record and self.record.listens) and not needs_sudo
        basis = (grants, existing, sockets, shown, bool(self._started)) if planner else listen
        reusable = basis == self._basis and not (grants.read or grants.write or grants.env)
        if not (self._helper and self._helper.alive and reusable):
            self._retire()
            for path in (*existing, *sockets) if self.name == "bubblewrap" else ():
                # While a file is open, its replacement cannot be given the same inode.
                with suppress(OSError):
                    self._pins.append(os.open(path, getattr(os, "O_PATH", 0) | os.O_NOFOLLOW))
            if planner:
                self._layout = self._lay_out(planner.layout(grants, frozenset(sockets)))
            self._helper = Helper(
                self.name, self._layout, self.fence.project, self.temp, linked, self.record, listen
            )
            self._basis = basis
            # A job keeps the mounts that it began with, which hold no file made since.
            current = all(mounted == existing for mounted in self._mounted.values())
            self.holds_read_only = self._can_hold() and current
        if self._switchboard:
            self._switchboard.update()
        return self._helper

    def _lay_out(self, layout: Layout) -> Layout:
        layout = replace(layout, serving=bool(self._started))
        if self.tmp and os.path.realpath(self.tmp.folder) == str(self.tmp.folder):
            return replace(layout, tmp=self.tmp.folder, tmp_shown=self.tmp.mounts())
        return layout

    def _link(self) -> "Switchboard":
        from mdos.system.sandbox.ports import Switchboard, wiring

        def current() -> "Wiring":
            assert self._planner
            servers = [job.helper for job in list(self.jobs.values())]
            return wiring(servers, self._helper, self._planner.ports)

        self._switchboard = self._switchboard or Switchboard(current)
        return self._switchboard

    def _can_hold(self) -> bool:
        return bool(self.name == "bubblewrap" and self._planner and self._planner.can_hold())

    def _retire(self) -> None:
        helper, self._helper = self._helper, None
        if helper:
            helper.retire()
        while self._pins:
            os.close(self._pins.pop())

    def _tried_to_write(self, result: Finished) -> bool:
        from mdos.system.sandbox import blocked

        return blocked.refused_write(blocked.error_lines(result.output), self.name, result.exit)

    def _explain(self, result: Finished, script: str, env: Mapping[str, str]) -> str:
        from mdos.system.sandbox import blocked

        lines, why = blocked.error_lines(result.output), ""
        if layout := self._layout:
            project, code = self.fence.project, result.exit or 0
            why = blocked.by_signing(lines, layout)
            why = why or blocked.by_files(lines, layout, self.name, project, code)
            why = why or blocked.by_network(lines, layout, self.name, script)
        elif any('"no new privileges"' in line for line in lines):
            why = "sudo cannot run in a recorded command: add `record: off` to TOOLS.md"
        return why or blocked.by_environment(lines, env)


def _encode(text: str) -> bytes:
    """Bytes for bash. File names that are not UTF-8 keep theirs."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="replace")


def _make_temp(project: Path) -> Path:
    """A private folder, outside the project if possible so that its files are not the run's."""
    bases = [Path(base).resolve() for base in (os.environ.get("TMPDIR"), "/tmp") if base]
    # macOS's own is so long that a socket's name in it would pass the limit of 104 bytes.
    bases.sort(key=lambda base: base.is_relative_to("/private/var/folders"))
    for base in sorted(bases, key=lambda base: base.is_relative_to(project)):
        with suppress(OSError):
            (temp := base / f"mdos-{os.urandom(6).hex()}").mkdir(mode=0o700)
            return temp
    raise MdosError("cannot make a temporary folder: set TMPDIR to a folder that can be written")
