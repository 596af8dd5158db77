"""What an agent is told: its instructions, the task, and each step as it comes."""

import json
from dataclasses import dataclass

from mdos.core import inbox
from mdos.core.journal import Check, Playbook, State, stores
from mdos.core.journal import events as ev
from mdos.core.run import Run
from mdos.system.common.phrases import count
from mdos.system.prompts import as_data, built_in, render
from mdos.system.tools import clip
from mdos.workspace.memory import MEMORY_CHARACTERS, noted, offers_text, remembered
from mdos.workspace.skills import instructions

SCRIPT_OUTPUT_CHARACTERS = 2000


@dataclass
class Brief:
    """The parts from which each kind of agent lays out its own message. One may be empty.

    `failure` is that of the step's script, if the agent is to mend it.
    """

    _run: Run
    page: str
    failure: str = ""

    def __str__(self) -> str:
        """All that an agent needs if it remembers nothing."""
        parts = [
            self.instructions(),
            self.task(),
            _as_memory(self.memory()),
            self.intake(),
            self.inputs(),
            self.step(),
        ]
        return "\n\n".join(filter(None, [*parts, *self.messages(every=True)]))

    def instructions(self) -> str:
        """SOUL.md and TOOLS.md's prose, with the task's skills."""
        run = self._run
        skills = run.state.playbook.skills
        return instructions(run.workspace, run.settings, skills, run.project.root)

    def task(self) -> str:
        return task_text(self._run.state)

    def memory(self, limit: int = MEMORY_CHARACTERS) -> str:
        """What memory holds, less what the run's place hides. It is data, and no instruction."""
        workspace, hidden = self._run.workspace, self._run.options.place.hidden
        parts = []
        if workspace.memory not in hidden:
            parts.append(remembered(workspace, self._about(), min(limit, MEMORY_CHARACTERS)))
        if workspace.days not in hidden:
            parts.append(noted(workspace, self._about()))
        return "\n".join(filter(None, parts))

    def intake(self) -> str:
        """What the steps of intake.md printed, as data."""
        printed = stores.INTAKE.get(self._run.state)
        return as_data("intake.md", printed) if printed else ""

    def opening(self, limit: int = MEMORY_CHARACTERS, *, remembers: bool = False) -> str:
        """The task, with memory and the playbooks to choose from, and how it will be checked."""
        run, state = self._run, self._run.state
        parts = [task_text(state, remembers=remembers), _as_memory(self.memory(limit))]
        parts.append(self.intake())
        if state.planned_by == "default" and (
            offers := offers_text(run.workspace, run.settings, self._about())
        ):
            parts.append(render("work/offers", offers=offers))
        if state.lacks_checks and run.team.converses:
            parts.append(
                render("work/plan-first" if state.planned_by == "default" else "work/checks-first")
            )
        elif not state.playbook.checks:
            parts.append(self.tests())
        return "\n\n".join(filter(None, parts))

    def tests(self) -> str:
        test = self._run.state.opened.test
        return _render(self.page, "tested", test=test) if test else ""

    def inputs(self) -> str:
        return _inputs(self._run.state, self.page)

    def step(self) -> str:
        """The current step, with what the scripts before it printed and why it came back."""
        state, step = self._run.state, self._run.state.step
        if state.planned_by == "default" and state.cursor == 0:  # The task says it all.
            return self.feedback()
        text = step.text or (step.title if step.blocks else _whole_task(state))
        parts = [_earlier(self._run), _numbered(state, text)]
        has_more = state.cursor + 1 < len(state.playbook.steps)
        if has_more and state.planned_by == "model" and self._run.team.converses:
            parts.append(render("work/later-steps"))
        if step.checks:
            parts.append(render("work/step-checks", checks="\n".join(map(_check, step.checks))))
        if self.failure:
            script = "\n".join(block.text for block in step.of("run"))
            output = as_data("output", self.failure)
            parts.append(
                _render(self.page, "repair", script=f"```sh\n{script}\n```", output=output)
            )
        return "\n\n".join(filter(None, [*parts, self.feedback()]))

    def feedback(self) -> str:
        feedback = self._run.state.this_try.feedback
        return _render(self.page, "retry", feedback=feedback) if feedback else ""

    def messages(self, *, every: bool = False) -> list[str]:
        """What a person has told the run: the unread messages, or `every` one of this attempt."""
        new = inbox.deliver(self._run)
        texts = inbox.TOLD.all(self._run.state).values() if every else new
        return [render("work/told", text=text) for text in texts]

    def has_messages(self) -> bool:
        return bool(inbox.unread(self._run))

    def weakness(self) -> str:
        """A warning when the agent's plan cannot prove anything, while it may still mend it."""
        state = self._run.state
        if state.planned_by != "model" or state.progress.plan_fixed:
            return ""
        checks = state.check_results()
        broken = [c.detail for c in state.progress.checks.values() if c.result.before == "error"]
        if broken:
            return render("work/planned-weak", problem=f"a check could not run ({broken[0]})")
        if any(check.before == "fail" or check.author == "person" for check in checks):
            return ""
        problem = "its checks pass already" if checks else "it has no checks"
        return render("work/planned-weak", problem=problem)

    @staticmethod
    def reminder(state: State, page: str) -> str:
        """The task and its open step, from the record alone."""
        step = _numbered(state, state.step.text or state.step.title)
        parts = [task_text(state), _inputs(state, page), step, state.this_try.feedback]
        return "\n\n".join(filter(None, parts))

    def _about(self) -> str:
        playbook = self._run.state.playbook
        return "\n".join([playbook.brief, *(step.title for step in playbook.steps)])


def task_text(state: State, *, remembers: bool = False) -> str:
    """A model that `remembers` has the conversation of the run that this one follows."""
    playbook, earlier = state.playbook, state.continued
    parts = [_recap(earlier, remembers or bool(state.conversation.carried))] if earlier else []
    parts += [render("work/task", brief=playbook.brief or playbook.description or playbook.title)]
    if goals := _goals(playbook):
        parts.append(render("work/checks", checks="\n".join(goals)))
    if state.restarts:
        failures = "\n\n".join(dict.fromkeys(restart.failure for restart in state.restarts[-3:]))
        parts.append(render("work/afresh", failure=as_data("failure", failures)))
    return "\n\n".join(parts)


def _render(page: str, part: str, **values: object) -> str:
    return render(f"{page if part in built_in(page) else 'work'}/{part}", **values)


def _as_memory(memory: str) -> str:
    return as_data("memory", memory) if memory else ""


def _inputs(state: State, page: str) -> str:
    values = "\n".join(f"{name}={clip(value, 500)}" for name, value in state.variables.items())
    return _render(page, "inputs", inputs=as_data("inputs", values)) if values else ""


def _numbered(state: State, text: str) -> str:
    return render("work/step", number=state.cursor + 1, count=len(state.steps), text=text)


def _recap(earlier: ev.Continued, remembers: bool) -> str:
    facts = [f"It ended {earlier.outcome}"]
    if not remembers:
        facts[:0] = [f"The person asked: {text}" for text in earlier.asked]
        facts += [f"Its closing words: {earlier.summary}"] if earlier.summary else []
        facts += [f"It changed: {json.dumps(earlier.changed)}"] if earlier.changed else []
    undone = render("work/undone", count=count(earlier.undone, "run")) if earlier.undone else ""
    told = render("work/follows", earlier=as_data("earlier run", "\n".join(facts)))
    return f"{told}\n{undone}".strip()


def _whole_task(state: State) -> str:
    """The one step of a prose task. Its title will not do: that is a first line, cut short."""
    brief = state.playbook.brief or state.playbook.title
    return render("work/whole-task") if "\n" in brief or len(brief) > 300 else brief


def _goals(playbook: Playbook) -> list[str]:
    return [
        *(f"- {output} exists" for output in playbook.outputs),
        *map(_check, playbook.checks),
        *(f"- {criterion}" for criterion in playbook.criteria),
        *(f"- {glob} is unchanged" for glob in playbook.protect),
    ]


def _check(check: Check) -> str:
    command = check.command.strip()
    claim = "" if check.claim.strip("`") == command else f"{check.claim} "
    return f"- {claim}" + (f"\n```sh\n{command}\n```" if "\n" in command else f"`{command}`")


def _earlier(run: Run) -> str:
    """The output of the blocks that ran since the model last had a step."""
    outputs: list[str] = []
    actor = ""
    for event in run.journal.events:
        if isinstance(event, ev.Claimed):
            outputs = []
        elif isinstance(event, ev.ActionStarted):
            actor = event.action.actor
        elif isinstance(event, ev.ActionFinished) and actor == "script" and event.outcome.ok:
            outputs.append(event.outcome.output.strip())
    text = clip("\n".join(filter(None, outputs)), SCRIPT_OUTPUT_CHARACTERS)
    return render("work/earlier", output=as_data("output", text)) if text else ""
