"""Names and schemas that every provider takes, and the way back from them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256

from harnessdsl.models.endpoint.answer import record, records
from harnessdsl.runtime.vocabulary import Value

Schema = Mapping[str, Value]

MAX_DEPTH = 5
_KEPT_IN_WORDS = ("enum", "const", "default", "format", "pattern", "minimum", "maximum")


def digest(text: str, length: int) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:length]


def safe_name(name: str) -> str:
    """The name itself where it is safe. A digest keeps rewritten names apart."""
    if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name):
        return name
    return f"{re.sub(r'[^A-Za-z0-9_]|^(?=[0-9])', '_', name)[:57]}_{digest(name, 6)}"


def plain(schema: Schema, root: Schema, depth: int = 0) -> dict[str, Value]:
    """A schema of one type, with no references or unions. What cannot be put so is asked for as JSON text."""
    schema = _flatten(schema, root)
    kind = schema.get("type", "string")
    words = [str(schema.get("description", ""))]
    result: dict[str, Value] = {"type": kind}
    if _travels_as_text(schema, depth):
        result["type"] = "string"
        words.append(f"A JSON {kind}, written as text.")
    elif kind == "object":
        properties = record(schema.get("properties"))
        result["properties"] = {safe_name(name): plain(inner, root, depth + 1) for name, inner in properties.items()}
        result["required"] = [safe_name(name) for name in schema.get("required", ()) if name in properties]
    elif kind == "array":
        result["items"] = plain(record(schema.get("items")), root, depth + 1)
    elif schema.get("enum") and all(isinstance(option, str) for option in schema["enum"]):
        result["enum"] = schema["enum"]
    words += [f"{key}: {json.dumps(schema[key])}." for key in _KEPT_IN_WORDS if key in schema and key not in result]
    description = " ".join(words).strip()
    return result | {"description": description} if description else result


def restore(value: Value, schema: Schema, root: Schema, depth: int = 0) -> Value:
    """Turn a value that fits `plain(schema)` into one for `schema`."""
    schema = _flatten(schema, root)
    if isinstance(value, str) and _travels_as_text(schema, depth):
        with suppress(ValueError):
            return json.loads(value)
    if isinstance(value, list):
        return [restore(item, record(schema.get("items")), root, depth + 1) for item in value]
    if isinstance(value, dict):
        fields: dict[str, Value] = value
        properties = record(schema.get("properties"))
        names = {safe_name(name): name for name in properties}
        named = {names.get(key, key): item for key, item in fields.items()}
        return {name: restore(item, properties.get(name, {}), root, depth + 1) for name, item in named.items()}
    return value


def _travels_as_text(schema: Schema, depth: int) -> bool:
    kind = schema.get("type")
    shapeless = kind == "object" and not schema.get("properties")
    return (shapeless and depth > 0) or (depth >= MAX_DEPTH and kind in ("object", "array"))


def _flatten(schema: Value, root: Schema) -> dict[str, Value]:
    """Follow references, join `allOf`, take a union's first choice that is not null, and infer a missing type."""
    flat = dict(schema) if isinstance(schema, Mapping) else {}
    for _ in range(MAX_DEPTH):
        choices = records(flat.pop("anyOf", None)) + records(flat.pop("oneOf", None))
        parts = records(flat.pop("allOf", None)) + [choice for choice in choices if choice.get("type") != "null"][:1]
        if isinstance(flat.get("$ref"), str):
            parts.append(_follow(flat.pop("$ref"), root))
        for part in parts:
            properties = record(part.get("properties")) | record(flat.get("properties"))
            required = list(dict.fromkeys([*part.get("required", ()), *flat.get("required", ())]))
            flat = part | flat | ({"properties": properties, "required": required} if properties else {})
    if isinstance(flat.get("type"), list):
        flat["type"] = next((kind for kind in flat["type"] if kind != "null"), "string")
    if "type" not in flat:
        example = next(iter(flat.get("enum") or ()), flat.get("const"))
        scalar = {bool: "boolean", int: "integer", float: "number"}.get(type(example), "string")
        flat["type"] = "object" if "properties" in flat else "array" if "items" in flat else scalar
    return flat


def _follow(reference: str, root: Schema) -> dict[str, Value]:
    target = dict(root)
    for step in reference.split("/")[1:]:
        target = record(target.get(step.replace("~1", "/").replace("~0", "~")))
    return target if reference.startswith("#") else {}
