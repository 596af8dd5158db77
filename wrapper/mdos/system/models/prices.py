"""Prices and limits, read from litellm's table without importing litellm."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mdos.core.journal import Usage
from mdos.system.common import digest, need, user_cache, write_atomic
from mdos.system.models.actions import examples
from mdos.system.models.protocol import Request
from mdos.system.models.sizes import each, most_tokens
from mdos.system.prompts import render

_TABLE = "model_prices_and_context_window_backup.json"
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
# A part of a name that chooses which of the provider's APIs litellm uses. The model is the same.
_API = re.compile(r"(?<=^bedrock/)(converse|invoke|chat_completions)/|(?<=/)responses/")
_TOOL_PREAMBLE_TOKENS = 1024


@dataclass(frozen=True)
class Price:
    """USD per million tokens. Each of `tiers`, ascending, prices a prompt above its length."""

    input: float
    output: float
    cached: float
    cache_written: float
    tiers: tuple[tuple[int, "Price"], ...] = ()


@dataclass(frozen=True)
class Limits:
    """Tokens, or None where the table does not say."""

    window: int | None
    output: int | None


def find_price(name: str) -> Price | None:
    if runs_here(name) or re.fullmatch("openrouter/.*:free", name):
        return Price(0, 0, 0, 0)
    return read_price(find_entry(name))


def read_price(entry: dict[str, Any]) -> Price | None:
    ranges = entry.get("tiered_pricing") or []
    tiers = [(int(tier["range"][0]), tier) for tier in ranges if "range" in tier]
    for match in filter(None, map(_TIER.fullmatch, entry)):
        rates = {key.removesuffix(match[1]): entry[key] for key in entry if key.endswith(match[1])}
        tiers.append((int(match[2]) * 1000, entry | rates))
    tiers.sort(key=lambda tier: tier[0])
    priced = tuple((above, price) for above, rates in tiers if (price := _price(rates)))
    base = _price(entry) or (priced[0][1] if priced else None)
    return base and replace(base, tiers=priced)


def find_limits(name: str) -> Limits:
    return read_limits(find_entry(name))


def read_limits(entry: dict[str, Any]) -> Limits:
    window, output = entry.get("max_input_tokens"), entry.get("max_output_tokens")
    return Limits(int(window) if window else None, int(output) if output else None)


def cost(price: Price, usage: Usage) -> float:
    """In USD."""
    rate = next((tier for above, tier in reversed(price.tiers) if usage.input > above), price)
    fresh = max(0, usage.input - usage.cached - usage.cache_written)
    prompt = fresh * rate.input + usage.cached * rate.cached
    return (prompt + usage.cache_written * rate.cache_written + usage.output * rate.output) / 1e6


def worst_input_tokens(request: Request) -> int:
    """An upper bound on the prompt, with the text that a provider or route adds for tools."""
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    guide = len(render("actions/system", tools="")) + sum(map(most_tokens, examples()))
    preamble = max(guide if tools else 0, _TOOL_PREAMBLE_TOKENS) if tools or request.schema else 0
    fixed = len(json.dumps([tools, request.schema])) + preamble
    return fixed + sum(each(most_tokens, request.messages))


def is_loopback(base_url: str) -> bool:
    try:
        host = urlsplit(base_url).hostname or ""
        return host == "localhost" or ip_address(host).is_loopback or host == "0.0.0.0"
    except ValueError:
        return False


def litellm_folder() -> Path | None:
    spec = find_spec("litellm")
    return Path(spec.origin).parent if spec and spec.origin else None


@cache
def find_entry(name: str) -> dict[str, Any]:
    """The table's entry for a model, or an empty one. It must not be mutated."""
    # Ollama states its own limits, and may well be offline.
    if name and not name.startswith("ollama/"):
        need("litellm")
    if folder := litellm_folder():
        with suppress(OSError, ValueError):
            return _cached_entry(folder / _TABLE, name)
    return {}


def _cached_entry(path: Path, name: str) -> dict[str, Any]:
    """The table has several megabytes, so it is read once for each model and version of it."""
    status = path.stat()
    cached = user_cache() / "prices" / digest(name, f"{path} {status.st_size} {status.st_mtime_ns}")
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(cached.read_bytes()))
    table = json.loads(path.read_text(encoding="utf-8"))
    table.pop("sample_spec", None)
    if entry := _entry_in(table, name):
        with suppress(OSError):
            write_atomic(cached, json.dumps(entry))
    return entry


def _entry_in(table: dict[str, Any], name: str) -> dict[str, Any]:
    provider, _, model = name.partition("/")
    bare = _look_up(table, model)  # The table lists some providers' models with no prefix.
    if provider in ("openai", "anthropic"):
        return bare if bare.get("litellm_provider") == provider else _prefixed(table, name)
    if entry := _prefixed(table, name):
        return entry
    if provider == "openrouter":
        # OpenRouter charges these makers' list prices, and reports what each call really cost.
        maker, _, model = model.partition("/")
        spelled = {"openai": model, "anthropic": model.replace(".", "-")}
        return _look_up(table, f"gemini/{model}" if maker == "google" else spelled.get(maker, ""))
    return bare if bare.get("litellm_provider", "").startswith(provider) else {}


def _prefixed(table: dict[str, Any], name: str) -> dict[str, Any]:
    """The entry under the whole name, or else under the name without its choice of API."""
    provider, _, model = name.partition("/")
    if entry := _look_up(table, name):
        return entry
    if _API.match(name, len(provider) + 1):
        return _entry_in(table, f"{provider}/{model.partition('/')[2]}")
    return {}


def _look_up(table: dict[str, Any], key: str) -> dict[str, Any]:
    entry: dict[str, Any] = table.get(key, {})
    return _look_up(table, entry["alias_of"]) | entry if "alias_of" in entry else entry


def _price(rates: dict[str, Any]) -> Price | None:
    fresh, output = rates.get("input_cost_per_token"), rates.get("output_cost_per_token")
    if fresh is None or output is None:
        return None
    cached = rates.get("cache_read_input_token_cost") or rates.get("input_cost_per_token_cache_hit")
    written = rates.get("cache_creation_input_token_cost")
    output = max(output, rates.get("output_cost_per_reasoning_token") or 0)
    return Price(fresh * 1e6, output * 1e6, (cached or fresh) * 1e6, (written or fresh) * 1e6)


def runs_here(name: str) -> bool:
    """Whether the model is loaded into this very process."""
    return name.partition(":")[0] == "local"
