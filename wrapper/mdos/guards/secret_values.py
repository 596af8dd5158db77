"""Which values are secrets. Hiding a harmless one blinds the model, so both errors matter."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"(secret|token|passw(or)?d|passphrase|credential|apikey|webhook|cookie)s?(_|\d|$)"
    r"|(^|_)(keys?|pass|pwd?|pat|auth|authorization|dsn|salt|bearer|hook)(_|\d|$)"
)
_HARMLESS_NAME = re.compile(
    r"(^|_)(public|publishable)_|^pwd$|^git_config_key|(^|_)(file|path|dir|sock|name|user|username"
    r"|host|port|type|method|mode|provider|header|prefix|algorithm|ttl|expiry|limit|domain|email"
    r"|sha|commit|rev|version|(?<!key_)(?<!secret_)id|(sort|cache|primary|partition)_key)$"
)
_PLACEHOLDER = re.compile(
    r"(my|your|the|test|dev|example|default)?[-_]?(password|secret|token|(api)?[-_]?key)([-_]here)?"
    r"|postgres(ql)?|change[-_]?(me|this|it)|localhost|(dis|en)abled|required|optional|undefined"
    r"|development|production|placeholder|redacted|(?P<c>.)(?P=c)*|\$[{(].*|\$[a-z_]+|[<{\[].*[>}\]]",
    re.IGNORECASE,
)
_URL = re.compile(r"[\w+.-]{1,40}://(?:([^/:@\s]*)(?::(\S*))?@)?[^/?#@\s]*([^?#\s]*)\??([^#\s]*)")
_ASSIGNMENT = re.compile(
    r"""(?m)^[ \t]*+(?:export[ \t]++)?([\w.-]++)[ \t]*+[=:][ \t]*+"""
    r"""(?:"((?:[^"\\]|\\.){0,20000}+)"|'([^']{0,20000}+)'|(.*))"""
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def secrets_of(name: str, value: str, *, suspect: bool = False) -> Iterator[str]:
    """The secrets in a variable. In a `suspect` one, a random-looking value needs no name."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[.-]", "_", name).lower()
    value, harmless = value.strip(), _HARMLESS_NAME.search(name)
    named = bool(_SECRET_NAME.search(name)) and not harmless
    if url := _URL.fullmatch(value):
        user, password, path, query = (part or "" for part in url.groups())
        found = [password, unquote(password), user if _is_random(user) else ""]
        for pair in query.split("&"):
            found += secrets_of(*pair.partition("=")[::2], suspect=suspect)
        hook = "hook" in name and path.strip("/")
        found += [part for part in path.split("/") if (suspect or named) and _is_random(part)]
        found += [value] if hook else []
    elif re.fullmatch(r"(~|\.{0,2})(/[a-z0-9_.@-]+){2,}/?", value):
        found = []
    elif named or (suspect and not harmless and _is_random(value) and " " not in value):
        found = [value, re.sub(r"^(Bearer|Basic|Token) ", "", value)]
        found += filter(_is_random, re.split(r'\n|\\n|"', value))
    else:
        found = re.findall(r"(?i)\b(?:password|pwd|accountkey)=([^;\s]+)", value)
    return filter(is_distinctive, found)


def is_distinctive(value: str) -> bool:
    """Whether hiding `value` everywhere would leave ordinary text alone."""
    long_enough = len(value) >= (8 if value.isalpha() or value.isdigit() else 6)
    return long_enough and not (len(value) < 60 and _PLACEHOLDER.fullmatch(value))


def is_env_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    known = name.startswith(".env.") or name.endswith((".env", ".envrc"))
    return known and not name.removesuffix(".env").endswith(_TEMPLATES)


def assignments(text: str) -> Iterator[tuple[str, str]]:
    """The names and values in a .env file, in each way that a program might read them."""
    for name, double, single, bare in _ASSIGNMENT.findall(text):
        unescaped = re.sub(r"\\(.)", lambda m: "\n" if m[1] == "n" else m[1], double)
        for value in {double, unescaped, single, re.split(r"\s#", bare)[0]} - {""}:
            yield name, value


def _is_random(text: str) -> bool:
    runs = re.findall(r"[A-Za-z0-9]{20,}", text)
    return any(not run.isalpha() and not run.isdigit() for run in runs)
