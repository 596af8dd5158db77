"""Copy a runbook to mdos-out/ as Markdown, and print the `name=value` lines for adopting it."""

import argparse
import hashlib
import json
import os
import re
import sys
from pathlib import Path

import chardet

MOST_CHARACTERS = 100_000
MOST_BYTES = 20_000_000  # A notebook holds its outputs too.
OF_THE_LOOP = ("intake", "budget", "verify", "examine", "persist")


def text_of(file: Path) -> str:
    if not file.is_file() or file.stat().st_size > MOST_BYTES:
        sys.exit(f"{file} is not a file of up to {MOST_BYTES:,} bytes.")
    data = file.read_bytes()
    encoding = chardet.detect(data)["encoding"]
    if not encoding or not data.strip():
        sys.exit(f"{file} holds no text.")
    text = data.decode(encoding)
    if file.suffix.lower() == ".ipynb":
        try:
            text = as_markdown(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError):
            sys.exit(f"{file} is not a Jupyter notebook of format 4.")
    if len(text) > MOST_CHARACTERS:
        sys.exit(f"{file} has over {MOST_CHARACTERS:,} characters. Adopt one procedure at a time.")
    return "\n".join(text.splitlines()) + "\n"


def as_markdown(notebook: dict) -> str:
    """The cells, without their outputs."""
    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    parts = []
    for cell in notebook["cells"]:
        source = "".join(cell["source"]).strip()
        if cell["cell_type"] == "code" and source:
            fence = "```" + "`" * max(map(len, re.findall("``+", source)), default=0)
            source = f"{fence}{language}\n{source}\n{fence}"
        parts.append(source)
    return "\n\n".join(parts)


def target_of(file: Path, name: str) -> Path:
    """A workflow that is there already is replaced only by its own rewriting."""
    name = name or "-".join(re.findall(r"\w+", file.stem.lower()))
    if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.lower() in (*OF_THE_LOOP, "readme"):
        sys.exit(f"`{name}` cannot be a workflow's name. Give one with `-i name=NAME`.")
    target = Path(os.environ["MDOS_WORKSPACE"], "WORKFLOWS", f"{name}.md")
    if target.exists() and not target.samefile(file):
        sys.exit(f"There is a workflow `{name}` already. Give another name with `-i name=NAME`.")
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=lambda path: Path(path).expanduser())
    parser.add_argument("--name", default="")
    given = parser.parse_args()
    data = text_of(given.file).encode(errors="replace")
    target = target_of(given.file, given.name)
    original = Path("mdos-out", f"{target.stem}.original.md")
    original.write_bytes(data)
    print(f"original={original}")
    print(f"digest={hashlib.sha256(data).hexdigest()}")
    print(f"draft=mdos-out/{target.stem}.draft.md")
    print(f"target={os.path.relpath(target)}")


if __name__ == "__main__":
    main()
