"""What the protocols share."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harnessdsl.runtime.values import admit
from harnessdsl.runtime.vocabulary import Value
from harnessdsl.signature import Tool


@dataclass(frozen=True)
class Offer:
    """A tool as the model sees it, under its alias."""

    tool: Tool
    fence: str | None = None


@dataclass(frozen=True)
class Written:
    """A call as the model wrote it, under the name that it sees."""

    name: str
    args: Mapping[str, Value]


class Unreadable(ValueError):
    """Why a reply cannot be read, in words for the model."""


class TextProtocol(ABC):
    """A way to write calls in the text of a reply. Reading what was written gives the same call."""

    @abstractmethod
    def manual(self, offers: Sequence[Offer]) -> str: ...

    @abstractmethod
    def write(self, offer: Offer, args: Mapping[str, Value]) -> str: ...

    @abstractmethod
    def read(self, text: str, offers: Mapping[str, Offer]) -> list[Written]:
        """The calls in a reply, in order. Raises Unreadable for a broken one."""


def listing(offers: Sequence[Offer]) -> str:
    return "\n".join(["Tools:", *(f"- {describe(offer.tool)}" for offer in offers)])


def describe(tool: Tool) -> str:
    """A tool's signature and description, and then what else the schema says of each parameter."""
    heads, details = [], []
    for name, schema in tool.properties.items():
        rest = dict(schema) if isinstance(schema, dict) else {}
        kind = f": {rest.pop('type')}" if isinstance(rest.get("type"), str) else ""
        heads.append(name + "?" * (name not in tool.required) + kind)
        rest.pop("title", None)
        if words := [*filter(None, [rest.pop("description", "")]), *([dumps(rest)] if rest else [])]:
            details.append(f"  {name}: {' '.join(words)}")
    if definitions := tool.parameters.get("$defs"):
        details.append(f"  $defs: {dumps(definitions)}")
    return "\n".join([f"{tool.name}({', '.join(heads)}): {tool.description}".removesuffix(": "), *details])


def dumps(value: Value) -> str:
    return json.dumps(value, ensure_ascii=False)


def read_arguments(name: str, source: Value) -> dict[str, Value]:
    """Arguments from a record or from its JSON text."""
    if isinstance(source, str):
        try:
            source = json.loads(source, strict=False) if source.strip() else {}
        except (ValueError, RecursionError):
            raise Unreadable(f"the arguments of {name} are not valid JSON") from None
    if not isinstance(source, dict):
        raise Unreadable(f"the arguments of {name} are not a JSON object")
    args: dict[str, Value] | None = admit(source)
    if args is None:
        raise Unreadable(f"the arguments of {name} are too large")
    return args


def typed(tool: Tool | None, parameter: str, source: str) -> Value:
    """An argument that was written as plain text: itself if the schema allows text, or else read as JSON."""
    if takes_text(tool.properties.get(parameter) if tool else None):
        return source
    try:
        return json.loads(source)
    except (ValueError, RecursionError):
        return source


def takes_text(schema: Value) -> bool:
    if not isinstance(schema, dict):
        return True
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return any(map(takes_text, choices))
    if "enum" in schema:
        return any(isinstance(choice, str) for choice in schema["enum"])
    return "string" in schema.get("type", "" if "$ref" in schema else "string")
