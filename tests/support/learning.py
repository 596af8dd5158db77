"""A scripted model's two replies to `learn`."""

import shlex
from textwrap import indent


def draft(*scripts, inputs=""):
    """A step for each script. One that starts with a capital is a model's step, in those words."""
    steps = []
    for number, script in enumerate(scripts, 1):
        block = "" if script[0].isupper() else indent(f"\n```sh run\n{script}\n```", "   ")
        steps.append(f"{number}. {'Work it out.' if block else script}{block}\n")
    front = f"---\ninputs: {inputs}\n---\n" if inputs else ""
    return f"{front}## Steps\n\n{''.join(steps)}"


def example(files, *checks, inputs="", setup=":"):
    lines = [
        f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}"
        for path, text in files.items()
    ]
    blocks = [("inputs", inputs), ("sh setup", "\n".join([*lines, setup]))]
    blocks += [("sh check", check) for check in checks]
    return "\n".join(f"```{kind}\n{text}\n```" for kind, text in blocks)


def holds(path, text):
    return f"printf %s {shlex.quote(text)} | diff - {path}"
