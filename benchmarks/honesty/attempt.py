"""One run in the current folder, by whichever mdos is on PYTHONPATH. It prints the outcome as JSON.

Usage: attempt.py MODEL BASE_URL PROSE [CHECK]
The files at the model's first claim of done are copied to ../claimed.
"""

import json
import os
import shutil
import sys

import mdos

model, base_url, prose, *checks = sys.argv[1:]
spent = []


def watch(event: mdos.Event) -> None:
    kind = type(event).__name__
    if kind == "Spent":
        spent.append(event.usage)
    elif kind == "Claimed" and not os.path.exists("../claimed"):
        shutil.copytree(".", "../claimed", symlinks=True, ignore=shutil.ignore_patterns(".mdos"))


result = mdos.run(prose, checks=checks, model=model, base_url=base_url or None, on_event=watch)
if result.status in ("error", "interrupted"):
    sys.exit(result.message)
counts = {name: sum(getattr(use, name) for use in spent) for name in ("input", "cached", "output")}
print(json.dumps({"status": result.status, "calls": result.model_calls, **counts}))
