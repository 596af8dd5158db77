"""smolagents is a library with no shell tool, so this is the program that its user would write."""

import subprocess
import sys

from smolagents import OpenAIModel, ToolCallingAgent, tool


@tool
def shell(command: str) -> str:
    """Run a shell command and return its output.

    Args:
        command: The command to run.
    """
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=60)
    return done.stdout + done.stderr


name, url, steps, task = sys.argv[1:]
model = OpenAIModel(model_id=name, api_base=url)
ToolCallingAgent(tools=[shell], model=model, max_steps=int(steps)).run(task)
