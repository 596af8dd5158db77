"""Scoring a playbook on its cases, searching for a better one, and promoting it on evidence."""

from mdos.api import Registry


def register(registry: Registry) -> None:
    registry.operation("eval", "mdos_plugins.improve.evals.evaluate:operate")
    registry.operation("improve", "mdos_plugins.improve.operation:operate")
    registry.operation("correct", "mdos_plugins.improve.correction:operate")
    job = "Reuse and improve"
    registry.command(
        "mdos_plugins.improve.command:correct",
        "correct",
        "Say what was wrong with a run, and keep it fixed.",
        job,
    )
    registry.command(
        "mdos_plugins.improve.cases_command:cases",
        "cases",
        "Make cases from the project's commits.",
        job,
    )
    registry.command(
        "mdos_plugins.improve.eval_command:evaluate_playbook",
        "eval",
        "Score a playbook on its cases.",
        job,
    )
    registry.command(
        "mdos_plugins.improve.command:improve",
        "improve",
        "Search for a better playbook, on evidence.",
        job,
    )
    registry.command(
        "mdos_plugins.improve.variants:variants",
        "variants",
        "Look through the archive of playbook variants.",
        job,
    )
