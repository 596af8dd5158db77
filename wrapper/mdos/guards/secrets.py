"""The secrets that a run knows of, for whatever is logged or sent to a model."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from mdos.core.journal import Journal, Manifest, Playbook, State, runs
from mdos.system.common import UsageError, Workspace
from mdos.system.common.scrubber import Scrubber
from mdos.system.common.secret_values import is_env_file, secrets_of
from mdos.system.sandbox.registries import npm_tokens
from mdos.system.snapshots.repository import tracked_values, untracked_nearby
from mdos.workspace.config import load_keys, load_settings


class Secrets(Scrubber):
    """A run's scrubber, which learns of new inputs and .env files before each use.

    `keys` are the lines of keys.env, and `named` are the variables that commands get.
    `manifest` is the project's, as its tracker keeps it current.
    """

    def __init__(
        self,
        journal: Journal,
        project: Path,
        manifest: Manifest,
        keys: Mapping[str, str],
        named: Collection[str],
    ) -> None:
        super().__init__(partial(tracked_values, project))
        self._journal, self._project, self._manifest = journal, project, manifest
        self._playbook: Playbook | None = None
        self._variables: dict[str, str] = {}
        self._env_files: dict[str, str | None] = {}
        self._listed: tuple[int, str] = (0, "")
        self.add_environment(named)
        for name, value in keys.items():
            self.add(*secrets_of(name, value, suspect=True))
        self.add_env_files(project)  # The first events are recorded before there is a manifest.
        for path in untracked_nearby(project):
            if is_env_file(path.name):
                self.add_env_file(path)
        self.add(*npm_tokens())

    def __call__(self, text: str) -> str:
        self._learn_from_state()
        self._learn_from_project()
        return super().__call__(text)

    def _learn_from_state(self) -> None:
        state = self._journal.state
        if state.playbook is not self._playbook:
            self._playbook = state.playbook
            for name in {*_needed(state.playbook), *_needed(state.started.verify)}:
                self.add(*secrets_of(name, os.environ.get(name, ""), suspect=True))
        variables = dict(state.variables)
        if state.reply:  # An answer is recorded before it becomes the input that was asked for.
            missing = [i.name for i in state.playbook.inputs if i.name not in variables]
            variables |= dict.fromkeys(missing[:1], state.reply)
        for name, value in variables.items() - self._variables.items():
            self.add(*secrets_of(name, value))
        self._variables = variables

    def _learn_from_project(self) -> None:
        manifest = self._manifest
        # A new path goes at the manifest's end.
        listed = len(manifest), next(reversed(manifest), "")
        if listed != self._listed:
            self._listed = listed
            paths = [path for path in manifest if ".env" in path and is_env_file(path)]
            self._env_files = dict.fromkeys(paths) | self._env_files
        for path, entry in self._env_files.items():
            if manifest.get(path, entry) != entry:
                self._env_files[path] = manifest[path]
                self.add_env_file(self._project / path)


def run_scrubber(workspace: Workspace, state: State) -> Scrubber:
    """For what is shown of a run that is not open."""
    journal = Journal([state.started])
    journal.state = state
    keys: dict[str, str] = {}
    named: Collection[str] = ()
    with suppress(UsageError):
        keys = load_keys()
        named = load_settings(workspace).env
    # An imported journal could name any folder as its project.
    project = workspace.root if state.started.origin else runs.project_of(workspace, state)
    return Secrets(journal, project, {}, keys, named)


def _needed(playbook: Playbook) -> list[str]:
    blocks = [block for step in playbook.all_steps for block in step.blocks]
    needs = [block.needs for block in blocks] + [check.needs for check in playbook.checks]
    return [name for need in needs for name in need.env]
