"""Reads a proposer's replies: edits or a whole file, and repair directions."""

import json
import re
from collections.abc import Sequence
from itertools import permutations
from math import inf
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from harnessdsl.evolution import edits
from harnessdsl.evolution.constraints import fixed_items
from harnessdsl.evolution.proposer.numbering import spliced, unlocked
from harnessdsl.evolution.validator import Refused
from harnessdsl.language import ast
from harnessdsl.language.diagnostics import CheckError
from harnessdsl.language.formatter import format_item
from harnessdsl.language.parser import parse
from harnessdsl.printable import brief
from harnessdsl.runtime.values import fit

M = TypeVar("M", bound=BaseModel)
_MOST_OBJECTS = 20
_LONGEST_NAME = 120


class Edit(BaseModel):
    op: Literal["add", "replace", "remove"]
    block: ast.Kind
    number: Annotated[str, Field(pattern=r"^\d{1,6}(\.\d{1,6})*\.?$", coerce_numbers_to_str=True)] | None = None
    """Which item of the block, from 1. A `replace` without one replaces them all."""
    source: str = ""

    @property
    def path(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d+", self.number or "")))


class Revision(BaseModel):
    cause: str = ""
    edits: list[Edit] = Field(default=[], max_length=50)
    harness: str | None = None
    """The whole file, in place of edits."""

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if bool(self.edits) == (self.harness is not None):
            raise ValueError("give either `edits` or `harness`")
        return self


class Case(BaseModel):
    number: int
    step: int = 1


class Group(BaseModel):
    name: str
    episodes: list[Case]


class Survey(BaseModel):
    directions: list[Group] = Field(min_length=1, max_length=50)


def read(kind: type[M], text: str) -> M:
    """The last object of that kind in the text: an agent may think aloud, or echo its prompt, before it answers."""
    starts = [found.start() for found in re.finditer(rf'\{{\s*"({"|".join(kind.model_fields)})"', text)]
    reasons = []
    for start in reversed(starts[-_MOST_OBJECTS:] or [0]):
        try:
            return kind.model_validate(json.JSONDecoder(strict=False, parse_float=str).raw_decode(text, start)[0])
        except ValidationError as error:
            first = error.errors()[0]
            place = f"'s `{'.'.join(map(str, first['loc']))}`" if first["loc"] else ""
            reasons.append(f"the reply{place} is wrong: {first['msg']}")
        except (ValueError, RecursionError):
            reasons.append("the reply holds no valid JSON object")
    raise Refused(reasons[0])


def as_name(text: str) -> str:
    return brief(" ".join(fit(text).split()), _LONGEST_NAME)


def read_revision(text: str) -> Revision:
    """A whole file may also come in a fence, which needs no escapes."""
    try:
        return read(Revision, text)
    except Refused:
        if not (fenced := re.findall(r"(?ms)^```\w*\n((?:#[^\n]*\n)*harness .*?^})\s*^```", text)):
            raise
        return Revision(harness=fenced[-1])


def parse_file(source: str) -> ast.Harness:
    try:
        written = parse(fit(source), "child.harness")
    except CheckError as error:
        raise Refused(f"the harness does not parse:\n{error.message}") from None
    blocks = written.body.all(ast.Block)
    if written.extends or len({block.slot for block in blocks} - {None}) < len(blocks):
        raise Refused("it must stand alone, with each block once, and no `extends` or `+=`")
    return written


def with_blocks_of(written: ast.Harness, harness: ast.Harness) -> ast.Harness:
    """The harness with the five blocks of a whole file. What else that file has must be as it was, if it is there."""
    for item in fixed_items(written):
        if item not in fixed_items(harness):
            raise Refused(f"it changes more than the five blocks: `{format_item(item)}`")
    for block in map(written.block, ast.KINDS):
        harness = harness if block == harness.block(block.kind) else harness.with_block(block)
    return harness


def apply(harness: ast.Harness, changes: Sequence[Edit]) -> ast.Harness:
    """Numbers refer to the harness as it was shown, so numbered edits go first, from the last item up."""
    for outer, other in permutations(changes, 2):
        is_inside = outer.block == other.block and other.path[: len(outer.path)] == outer.path
        if is_inside and outer.op != "add" and (other.op != "add" or other.path != outer.path):
            raise Refused("two edits change the same item")

    def order(edit: Edit) -> tuple[float, ...]:
        """An addition stands after all that is inside its item."""
        return (*edit.path, inf) if edit.op == "add" else edit.path

    with_numbers = sorted((edit for edit in changes if edit.path), key=order)[::-1]
    others = sorted((edit for edit in changes if not edit.path), key=lambda edit: edit.op == "add")
    for edit in [*with_numbers, *others]:
        try:
            harness = harness.with_block(_edited(harness.block(edit.block), edit))
        except CheckError as error:
            raise Refused(f"an edit does not parse:\n{error.message}") from None
        except LookupError:
            raise Refused(f"`{edit.block}` has no item number {edit.number}") from None
    return harness


def _edited(block: ast.Block, edit: Edit) -> ast.Block:
    source = "" if edit.op == "remove" else fit(edit.source)
    if edit.path:
        return spliced(block, block.kind, edit.path, source, adds=edit.op == "add")
    if edit.op == "add":
        return edits.add(block, *unlocked(block.kind, source))
    if edit.op == "remove":
        raise LookupError(edit.number)
    return edits.splice(block, 0, len(block.body.items), unlocked(block.kind, source))
