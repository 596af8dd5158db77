"""Weighs a script's commands against the defaults and the user's rules."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from mdos.core.journal import Action, Journal, Manifest, Needs
from mdos.guards.policy import defaults, deletions, reach, standing
from mdos.guards.policy.defaults import Concern
from mdos.guards.ruling import Ruling
from mdos.system.common import within
from mdos.system.sandbox import Fence, Grants, secret_paths
from mdos.system.shell import Command, Reader, bash
from mdos.system.shell.argv import UNKNOWN
from mdos.system.snapshots import Store
from mdos.workspace.config import Rule

_UNREAD = Concern("unclear", "mdos can't tell what it would run")
_UNNAMED = Concern("unclear", "it runs a command whose name is only known when it runs", (UNKNOWN,))
_UNFENCED = Concern("unfenced", "a model chose it, and this machine has no sandbox to hold it")
_WANTS_NETWORK = Concern("network", "it asks for the network", grants=Grants(network=True))


@dataclass(frozen=True)
class _Judged:
    """A command with all its concerns. `open` are those that no rule of the user's answers."""

    command: Command
    concerns: list[Concern]
    open: list[Concern]
    allowed: bool
    harmless: bool


class Policy:
    """`users_files` gives the files at or under a project-relative path that the run may not
    delete unasked; `variables` gives the run's inputs; `sandbox` names the back end.
    `record` tells what the run has done; without it, nothing in git counts as the run's own.
    Nor does anything unless it `is_recording`, since a person's save might then be lost unseen.
    `reaches` tells whether calls to some loopback ports stay among the run's own servers."""

    def __init__(
        self,
        fence: Fence,
        rules: Sequence[Rule],
        *,
        sandbox: str,
        users_files: Callable[[str], list[str]],
        variables: Callable[[], Mapping[str, str]],
        reaches: Callable[[Sequence[str]], bool],
        record: tuple[Journal, Store, Manifest] | None = None,
        is_recording: Callable[[], bool] = bool,
    ) -> None:
        self._reaches, self._is_recording = reaches, is_recording
        self.fence, self.rules, self.sandbox = fence, rules, sandbox
        self.users_files, self.variables, self.record = users_files, variables, record
        secrets = map(str, secret_paths())
        self._secrets = tuple(s for s in secrets if not within(str(fence.project), s))

    def judge(self, action: Action) -> Ruling:
        """The ruling on a shell action. Nothing of it is run."""
        text = action.arguments["command"]
        by_model = action.actor not in ("script", "check") and not action.aside
        by_model |= action.arguments.get("author") == "model"
        variables = action.aside.variables if action.aside else self.variables()
        script = Reader(str(self.fence.project), variables, action.is_script).read(text)
        own = cache(lambda: self._take_backs(script))
        judged = []
        for command in dict.fromkeys(script.commands):
            rule = standing.rule_for(command, self.rules, self.fence.project)
            if not rule and action.actor == "model" and (look_up := standing.look_up(command)):
                rule = look_up if self._may_look_up(script) else None
            if rule and rule.decision == "deny":
                return Ruling("deny", _by_rule(rule, "denies"))
            judged.append(self._weigh(command, rule, by_model, own))
        whole = [_UNFENCED] * (by_model and self.sandbox == "none")
        if action.arguments.get("network") and "all" not in self.fence.network:
            whole.append(_WANTS_NETWORK)
        if not script.clear and not _never_runs(action):
            ruling = self._rule(action, judged, [_UNREAD, *whole], clear=False)
            return replace(ruling, rules=())
        return self._rule(action, judged, whole, clear=True)

    def _rule(
        self, action: Action, judged: list[_Judged], whole: list[Concern], clear: bool
    ) -> Ruling:
        """`whole` are the concerns about the script, and not about one of its commands."""
        acting = [one for one in judged if one.allowed or one.concerns or not one.harmless]
        covered = clear and bool(acting) and all(one.allowed and not one.open for one in acting)
        every = [concern for one in judged for concern in one.concerns] + whole
        asked = [] if covered else [concern for one in judged for concern in one.open] + whole
        reasons = [concern.reason for concern in asked]
        # What a rule grants goes to the whole script, so it holds only if it covers all of it.
        lent = [c for c in every if not covered and c not in asked and c.grants != Grants()]
        reasons += [f"{c.reason}, beside commands that no rule allows" for c in lent]
        asked += lent
        writes = any(one.command.writes for one in judged)
        deletes = any(c.kind in ("deletion", "history") for c in asked)
        proposals = [
            standing.proposed(one.command, one.concerns, self.rules, self.fence.project)
            for one in acting
            if one.open or not one.allowed
        ]
        grants = reach.combined([concern.grants for concern in every])
        return Ruling(
            "ask" if asked else "allow",
            ", and ".join(dict.fromkeys(reasons)),
            tuple(dict.fromkeys(file for concern in every for file in concern.files)),
            rules=tuple(dict.fromkeys(map(shlex.join, proposals))) if all(proposals) else (),
            grants=replace(grants, other_user=any(c.kind == "root" for c in every)),
            may_delete=deletes or (covered and not writes),
            reach_only=bool(asked) and all(_is_reach(c, action.needs) for c in asked),
        )

    def _may_look_up(self, script: Reader) -> bool:
        """An .npmrc says where a look-up goes, so it must not be the run's own."""
        written = self.record[0].state.footprint.written if self.record else ()
        here = all(within(c.folder, self.fence.project) for c in script.commands)
        writes = {file for command in script.commands for file in command.writes} - {os.devnull}
        own = any(os.path.basename(path) == ".npmrc" for path in written)
        return self.sandbox != "none" and here and not (writes or own)

    def _take_backs(self, script: Reader) -> set[Command]:
        from mdos.guards.policy.authorship import Authorship
        from mdos.guards.policy.take_backs import take_backs

        if not (self.record and script.clear and self._is_recording()):
            return set()
        return take_backs(script, Authorship(self.fence.project, *self.record))

    def _weigh(
        self, command: Command, rule: Rule | None, by_model: bool, own: Callable[[], set[Command]]
    ) -> _Judged:
        found = self._concerns(command, by_model)
        concerns = [c for c in found if c.kind != "history" or command not in own()]
        if rule and rule.decision == "ask":
            concerns.append(Concern("rule", _by_rule(rule, "asks before")))
        allowed = bool(rule and rule.decision == "allow")
        unanswered = [c for c in concerns if not (rule and allowed and standing.answers(rule, c))]
        harmless = standing.harmless(command, self.fence.project)
        return _Judged(command, concerns, unanswered, allowed, harmless)

    def _concerns(self, command: Command, by_model: bool) -> Iterator[Concern]:
        naming = command.words[: 2 if command.name == "git" else 1]
        aliased = command.name == "git" and "alias." in " ".join(command.spellings[0][1:3])
        if by_model and (aliased or re.search(r"\0|[*?][^.]*$|\[.+\]", " ".join(naming))):
            yield _UNNAMED
        for concern in defaults.concerns(command):
            if concern.kind in ("network", "transfer", "publish"):
                grants = reach.grants_for(command)
                reason = concern.reason + " (with your credentials)" * bool(grants.read)
                concern = replace(concern, reason=reason, grants=grants)
            elif concern.shown_by == ("git", "clean"):
                concern = replace(concern, files=deletions.untracked(command, self.fence))
            if concern.kind != "network" or self._leaves_fence(command, concern.grants):
                yield concern
        yield from reach.secrets_read(command, self._secrets)
        if files := deletions.at_stake(command, self.fence, self.users_files):
            outside = any(map(os.path.isabs, files))
            reason = "it deletes your files" + ", some of which have no snapshot" * outside
            shown_by = command.words[: 2 if command.name == "git" else 1]
            if command.name == "find":
                shown_by += ("-delete" if "-delete" in command.words else "-exec*",)
            yield Concern("deletion", reason, shown_by, files)

    def _leaves_fence(self, command: Command, grants: Grants) -> bool:
        if "all" in self.fence.network or not grants.network:
            return False
        if (ports := reach.loopback_ports(command)) is None:
            return True
        listed = {entry.rpartition(":")[2] for entry in self.fence.network}
        return not (listed.issuperset(ports) or self._reaches(ports))


def _by_rule(rule: Rule, verb: str) -> str:
    why = f" ({rule.why.rstrip('.')})" if rule.why else ""
    return f"TOOLS.md {verb} `{shlex.join(rule.words)}`{why}"


def _never_runs(action: Action) -> bool:
    """A block that bash itself can't parse is refused whole, with bash's own message."""
    text = action.arguments["command"]
    is_block = action.is_script or action.actor in ("check", "probe")
    return is_block and not bash.understood(text) and bool(bash.syntax_error(bash.encode(text)))


def _is_reach(concern: Concern, needs: Needs) -> bool:
    """Whether it is only about the network or secrets, and within what its block declares."""
    if concern.kind == "secret":
        declared = [os.path.expanduser(path) for path in needs.read]
        return not needs or any(within(concern.grants.read[0], p) for p in declared)
    return concern.kind in ("network", "transfer") and (not needs or needs.network)
