"""`shell`: a model's commands, a playbook's blocks, checks and probes alike."""

import re
import sys
from collections.abc import Callable
from dataclasses import replace

from mdos.core.journal import TIMED_OUT, Action, Journal
from mdos.guards import Ruling
from mdos.system import runners
from mdos.system.prompts import render
from mdos.system.sandbox import Finished, Grants, Sandbox
from mdos.system.shell import bash, script
from mdos.system.snapshots import remove_tree
from mdos.system.tools.background import Background
from mdos.system.tools.chain import watched
from mdos.system.tools.registry import FLAG, NUMBER, TEXT, Refused, spec

MODEL_TIMEOUT = 120
BLOCK_TIMEOUT = 600
MAX_TIMEOUT = 3600
MAX_VARS_BYTES = 100_000


class Shell:
    spec = spec("shell", {"command": TEXT}, timeout=NUMBER, network=FLAG, background=FLAG)

    def __init__(
        self, sandbox: Sandbox, journal: Journal, policy: Callable[[Action], Ruling]
    ) -> None:
        self.sandbox, self.journal, self.policy = sandbox, journal, policy
        if sandbox.confines and not sandbox.tmp:
            about = f"{self.spec.description} {render('tools/no-tmp')}"
            self.spec = replace(self.spec, description=about)
        self.background = Background(sandbox, journal)
        self._own = {"MDOS_RUN": journal.state.run, "MDOS_PYTHON": sys.executable}
        self._own["MDOS_WORKSPACE"] = str(sandbox.fence.workspace.root)
        self._vars = sandbox.temp / "mdos-vars"
        self._reports = sandbox.temp / "mdos-junit"

    def rule(self, action: Action) -> Ruling:
        if not action.label or "\0" in action.label:
            raise Refused("the command is empty, or holds a NUL character")
        ruling = self.policy(action)
        # A slip of the model's is for it to mend, not for a person to approve.
        asks = action.actor == "model" and ruling.decision == "ask"
        if asks and (problem := bash.syntax_error(bash.encode(action.label))):
            raise Refused(f"this is not valid bash: {problem}")
        return ruling

    def run(self, action: Action, grants: Grants) -> Finished:
        if action.actor != "model" or action.aside:
            return self._run_block(action, grants)
        variables, hints = dict(self.journal.state.variables), self.background.news(action)
        if action.in_background:
            result = self.background.start(action, variables, grants)
        else:
            given = max(0, action.arguments.get("timeout", 0))
            seconds = given / 1000 if given > MAX_TIMEOUT and not given % 1000 else given
            timeout = min(MAX_TIMEOUT, seconds or MODEL_TIMEOUT)
            text = script.prepare(action.arguments["command"], "model")
            result = self._run(text, variables, timeout, grants)
            hints += _advice(action.label, result)
        hints += [result.hint, *self.background.news(action)]
        return replace(result, hint="\n".join(filter(None, hints)))

    def _run(
        self, text: str, variables: dict[str, str], timeout: float, grants: Grants
    ) -> Finished:
        result = self.sandbox.run(text, variables=variables, timeout=timeout, grants=grants)
        if not result.timed_out:
            return result
        note = f"\n[stopped after {timeout:g} seconds]".encode()
        return replace(result, exit=TIMED_OUT, output=result.output + note)

    def _run_block(self, action: Action, grants: Grants) -> Finished:
        command, state = action.arguments["command"], self.journal.state
        variables = (action.aside.variables if action.aside else state.variables) | self._own
        if action.is_script:
            text = script.prepare(command, "run")
            self._vars.unlink(missing_ok=True)
            variables["MDOS_VARS"] = str(self._vars)
        else:
            text = script.prepare(watched(action), "check")
            remove_tree(self._reports)
            self._reports.mkdir(parents=True)
            variables |= runners.reporting(self._reports)
        timeout = action.arguments.get("timeout") or state.playbook.timeout or BLOCK_TIMEOUT
        result = self._run(text, variables, timeout, grants)
        if action.actor in ("check", "probe") and not (result.blocked or result.timed_out):
            output = result.output.decode(errors="replace")
            blocked = script.could_not_run(command, output, result.exit)
            report = runners.read_report(result.output, self._reports)
            return replace(result, blocked=blocked, report=report)
        return result

    def appended_variables(self) -> dict[str, str]:
        """The `name=value` lines that the last block left in $MDOS_VARS. Raises Refused."""
        if self._vars.is_symlink() or not self._vars.is_file():
            return {}
        if self._vars.stat().st_size > MAX_VARS_BYTES:
            raise Refused(f"$MDOS_VARS holds over {MAX_VARS_BYTES} bytes. Use a file for this")
        values = {}
        for line in filter(str.strip, self._vars.read_text(errors="replace").split("\n")):
            name, equals, value = line.partition("=")
            named = name.isascii() and name.isidentifier() and name.islower()
            if not (equals and named) or "\0" in value:
                raise Refused(f"$MDOS_VARS takes name=value with a lower-case name: {line[:80]!r}")
            values[name] = value
        return values


def _advice(command: str, result: Finished) -> list[str]:
    """The way on from the dead ends that models run into."""
    patch = re.search(rb"\bapply_?patch: command not found", result.output)
    found = {
        "background/left-running": result.left_running,
        "tools/timed-out": result.timed_out,
        "tools/no-apply-patch": patch and re.search(r"\bapply_?patch\b", command),
    }
    return [render(name) for name, applies in found.items() if applies]
