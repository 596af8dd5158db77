"""The `fetch` and `search` tools, and the check on a report's citations."""

from mdos.api import Registry


def register(registry: Registry) -> None:
    registry.toolbox("fetch", "mdos_plugins.web.fetch:offer_tools")
    registry.toolbox("search", "mdos_plugins.web.search:offer_tools")
    summary = "Check a report's URLs and quotations."
    registry.command(
        "mdos_plugins.web.command:citations", "citations", summary, "Steer and check a run"
    )
