"""`mdos mcp`: serves runs over stdio. Each call is a process, so the core stays synchronous."""

import json
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import anyio
from anyio.streams.text import TextReceiveStream
from jsonschema import Draft202012Validator
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server

from mdos.api import Workspace, render
from mdos_plugins.mcp.tools import served

Context = ServerRequestContext[Any]


def serve(workspace: Workspace, project: Path, model_flags: list[str]) -> None:
    """Answer a client until it hangs up."""
    places = ["--json", f"--workspace={workspace.root}", f"--project={project}"]

    async def list_tools(context: Context, params: Any) -> types.ListToolsResult:
        tools = [
            types.Tool(name=name, description=t.spec.description, input_schema=t.spec.parameters)
            for name, t in served(workspace).items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        tool, given = served(workspace).get(params.name), params.arguments or {}
        if tool is None:
            return _invalid(f"there is no tool {params.name!r}")
        if problem := next(Draft202012Validator(tool.spec.parameters).iter_errors(given), None):
            return _invalid("".join(f"{part}: " for part in problem.path) + problem.message[:300])
        words, stdin = tool.command(given, model_flags)
        try:
            return _result(await _mdos([*words, *places], stdin, project, context))
        except (OSError, ValueError) as error:
            return _invalid(f"mdos could not take this call: {error}")

    server = Server(
        "mdos",
        instructions=render("mcp/server"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    anyio.run(run)


async def _mdos(words: list[str], stdin: str, project: Path, context: Context) -> dict[str, Any]:
    """The command's result. Its stderr is the call's progress; a cancelled call interrupts it."""
    with TemporaryFile() as source, TemporaryFile() as sink:
        source.write(stdin.encode())
        source.seek(0)
        command = [sys.executable, "-EPm", "mdos", *words]
        env = os.environ | {"MDOS_RELAYED": "1"}  # A client's words are not the person's.
        process = await anyio.open_process(command, stdin=source, stdout=sink, cwd=project, env=env)
        try:
            assert process.stderr
            count = 0
            async for text in TextReceiveStream(process.stderr, errors="replace"):
                await context.session.report_progress(count := count + 1, message=text.strip())
            await process.wait()
        finally:
            with anyio.CancelScope(shield=True):
                with suppress(ProcessLookupError):
                    process.send_signal(signal.SIGTERM)
                await process.aclose()
        sink.seek(0)
        died = {"status": "error", "message": "The run's process died. `resume` goes on."}
        return dict(json.loads(sink.read() or json.dumps({"format": 1, **died})))


def _invalid(message: str) -> types.CallToolResult:
    return _result({"format": 1, "status": "invalid", "message": message})


def _result(result: dict[str, Any]) -> types.CallToolResult:
    """A verdict is an answer, whichever it is. Only a call that reached none is an error."""
    return types.CallToolResult(
        content=[types.TextContent(text=json.dumps(result))],
        structured_content=result,
        is_error=result["status"] in ("invalid", "error"),
    )
