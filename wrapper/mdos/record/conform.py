"""A quick yes for values that plainly fit a JSON schema, since importing jsonschema is slow."""

import re
from typing import Any

_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "array": (list,),
    "object": (dict,),
    "null": (type(None),),
}
_ANNOTATIONS = {"title", "description", "default", "$schema", "$defs", "x-names"}


def plainly_fits(value: Any, schema: Any, root: Any = None) -> bool:
    """True only if `value` is valid. On False, ask jsonschema: the schema may be beyond this."""
    if not isinstance(schema, dict):
        return schema is True
    root = root or schema
    return all(key in _ANNOTATIONS or _holds(key, value, schema, root) for key in schema)


def _holds(keyword: str, value: Any, schema: dict[str, Any], root: Any) -> bool:
    rule = schema[keyword]
    members = value if isinstance(value, dict) else {}
    match keyword:
        case "type":
            names = [rule] if isinstance(rule, str) else rule
            return any(type(value) in _TYPES.get(name, ()) for name in names)
        case "enum" | "const":
            options = rule if keyword == "enum" else [rule]
            return any(type(value) is type(option) and value == option for option in options)
        case "required":
            return not isinstance(value, dict) or all(name in value for name in rule)
        case "properties":
            return all(plainly_fits(v, rule[k], root) for k, v in members.items() if k in rule)
        case "additionalProperties":
            others = (v for k, v in members.items() if k not in schema.get("properties", ()))
            return all(plainly_fits(other, rule, root) for other in others)
        case "propertyNames":
            return all(plainly_fits(name, rule, root) for name in members)
        case "items":
            return not isinstance(value, list) or all(plainly_fits(v, rule, root) for v in value)
        case "minimum":
            return type(value) not in (int, float) or value >= rule
        case "minLength":
            return not isinstance(value, str) or len(value) >= rule
        case "pattern":
            return not isinstance(value, str) or re.search(rule, value) is not None
        case "$ref":
            target = root.get("$defs", {}).get(rule.removeprefix("#/$defs/"))
            return (
                isinstance(target, dict)
                and "$ref" not in target
                and plainly_fits(value, target, root)
            )
    return False
