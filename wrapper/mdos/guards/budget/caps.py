"""Reading WORKFLOWS/budget.md. Whatever is wrong with it, every cap still has a value."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mdos.system.common import UsageError
from mdos.system.models import MAX_OUTPUT_TOKENS, Price
from mdos.workspace.markdown import Warn, read_text, split_front_matter, suggest
from mdos.workspace.playbooks import parse_playbook

_TOKENS = ("max_output_tokens", "max_reasoning_tokens")
LIMITS = ("per_run_usd", "daily_usd", "max_actions", "max_minutes", *_TOKENS)
# A line of the `agent` block: its name, its one argument, and an example.
_OPERATIONS = {
    "warn": (r"([1-9]\d?) ?%", "warn 80%"),
    "shrink": (r"([1-9]\d{0,6})(?: tokens)?", "shrink 1024"),
    "wait": (r"(\d{1,4}) ?(?:s|seconds)?", "wait 60s"),
}
_RATES = ("input", "output", "cached", "cache_written")
_AMOUNT = re.compile(r"\$? ?((?:[1-9]\d{0,2}(?:,\d{3})+|\d*)(?:\.\d*)?(?:e-\d+)?)", re.ASCII)


@dataclass(frozen=True)
class Caps:
    """A lifted cap is infinite. The last three come from the `agent` block."""

    per_run_usd: float = 5
    daily_usd: float = 25
    max_actions: float = 100
    max_minutes: float = 60
    max_output_tokens: float = MAX_OUTPUT_TOKENS
    max_reasoning_tokens: float = 24_576
    prices: Mapping[str, Price] = field(default_factory=dict)
    warn: int = 0
    shrink: int = 1024
    wait: int = 60


def read_caps(path: Path, warn: Warn) -> Caps:
    """The front matter is read by itself, so that a mistake below it cannot undo a low cap."""
    if not os.path.lexists(path):
        return Caps()
    try:
        text = read_text(path)
    except UsageError as problem:
        warn(problem)
        return Caps()
    front = split_front_matter(text, path, lenient=True)
    found: dict[str, Any] = _operations(text, path, warn)
    for written, value in front.values.items():
        key, line = re.sub(r"[- ]", "_", written.lower()), front.lines.get(written, 0)
        if key == "prices":
            found[key] = _prices(value, path, line, warn)
        elif key == "budget":
            said = "`budget` does nothing in this file"
            warn(UsageError(said, path=path, line=line, fix="set `per_run_usd`"))
        elif key in LIMITS and (limit := _limit(key, value)) is not None:
            found[key] = limit
        elif key in LIMITS:
            said = f"`{key}` cannot be `{str(value or '')[:80]}`, so it is {getattr(Caps, key):g}"
            fix = "write a number" + (", or `unlimited`" if key not in _TOKENS else "")
            warn(UsageError(said, path=path, line=line, fix=fix))
    return replace(Caps(), **found)


def _amount(value: object) -> float | None:
    written = _AMOUNT.fullmatch(value.strip()) if isinstance(value, str) else None
    try:
        amount = float(written[1].replace(",", "")) if written else math.nan
    except ValueError:
        return None
    return amount if math.isfinite(amount) else None


def _limit(key: str, value: object) -> float | None:
    amount = _amount(value)
    if key in _TOKENS:  # With no output limit, a call has no worst case.
        least = 1 if key == "max_output_tokens" else 0
        return amount if amount is not None and amount >= least and amount.is_integer() else None
    if str(value).strip().lower() == "unlimited":
        return math.inf
    return None if key == "max_actions" and amount and not amount.is_integer() else amount


def _prices(table: object, path: Path, line: int, warn: Warn) -> dict[str, Price]:
    prices = {}
    rows = table if isinstance(table, dict) else {"prices": None} if table else {}
    for model, row in rows.items():
        rates = {key: _amount(row[key]) for key in row} if isinstance(row, dict) else {}
        known = {key: rate for key, rate in rates.items() if key in _RATES and rate is not None}
        if known == rates and {"input", "output"} <= known.keys():
            fresh, output, cached, written = (known.get(key, known["input"]) for key in _RATES)
            prices[model] = Price(fresh, output, cached, written)
        else:
            fix = "write `MODEL: {input: 3, output: 15}`, in dollars per million tokens"
            warn(UsageError(f"`{model}` has no usable price", path=path, line=line, fix=fix))
    return prices


def _operations(text: str, path: Path, warn: Warn) -> dict[str, int]:
    try:
        playbook = parse_playbook(text, path=str(path), name="budget", warn=warn)
    except UsageError as problem:
        warn(problem)
        return {}
    found = {}
    for block in (block for step in playbook.all_steps for block in step.of("agent")):
        for line, row in enumerate(block.text.splitlines(), block.line + 1):
            name, _, argument = " ".join(row.partition("#")[0].split()).partition(" ")
            if name in _OPERATIONS and (given := re.fullmatch(_OPERATIONS[name][0], argument)):
                found[name] = int(given[1])
            elif name:
                known = name in _OPERATIONS
                fix = f"write `{_OPERATIONS[name][1]}`" if known else suggest(name, [*_OPERATIONS])
                warn(UsageError(f"`{row.strip()}` does nothing", path=path, line=line, fix=fix))
    return found
