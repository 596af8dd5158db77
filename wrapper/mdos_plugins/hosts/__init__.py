"""Coding agents that call mdos: their steps, hooks, set-up and consent."""

from mdos.api import Registry


def register(registry: Registry) -> None:
    registry.agent("host", "mdos_plugins.hosts.agent:HostAgent")
    registry.shortcut("hook", "mdos_plugins.hosts.adapter:main")
    registry.command("mdos_plugins.hosts.commands:hook", "hook", "")
    summary = "Give a run that waits for its host a plan and checks."
    registry.command("mdos_plugins.hosts.commands:plan", "plan", summary, "Steer and check a run")
    registry.flags("resume", "mdos_plugins.hosts.commands:resume_flags")
    registry.flags("approve", "mdos_plugins.hosts.commands:approve_flags")
    registry.flags("init", "mdos_plugins.hosts.setup:init_flags")
    registry.on("caller", "mdos_plugins.hosts.caller:host_thread")
    registry.on("command", "mdos_plugins.hosts.caller:check_command")
    registry.on("lookup", "mdos_plugins.hosts.caller:settle_turns")
    registry.on("held", "mdos_plugins.hosts.caller:changed_by_others")
    registry.on("doctor", "mdos_plugins.hosts.doctor:rows")
