"""A model that reads failed episodes and returns typed edits."""

import json
import re
from collections.abc import Sequence
from random import Random
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from harnessdsl.evolution import edits
from harnessdsl.evolution.admission import Refused
from harnessdsl.evolution.briefing import CAUSE_PLACEHOLDER, briefing
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.variation import Proposal
from harnessdsl.language import ast
from harnessdsl.language.diagnostics import CheckError
from harnessdsl.runtime.caller import Caller, Place
from harnessdsl.runtime.toolbox import without_reasoning
from harnessdsl.runtime.values import fit
from harnessdsl.runtime.vocabulary import Ask

_OPENING = '{"cause": "'
_LEAST_REPLY_TOKENS = 384


class Edit(BaseModel):
    op: Literal["add", "replace", "remove"]
    block: ast.Kind
    number: int | None = None
    """Which item of the block to replace or remove, from 1. A `replace` without one replaces them all."""
    source: str = ""


class Revision(BaseModel):
    cause: str = ""
    edits: list[Edit] = Field(min_length=1, max_length=20)


class Proposer:
    def __init__(self, caller: Caller, *, prefill: bool) -> None:
        self.caller = caller
        self.prefill = _OPENING if prefill else ""

    async def propose(self, evidence: Evidence, tried: Sequence[str], place: Place, rng: Random) -> Proposal:
        """A child of the evidence's parent, for one call. Raises Refused where the reply gives none."""
        length = max(self.caller.model.reply_tokens, _LEAST_REPLY_TOKENS)
        ask = Ask(briefing(evidence, tried, rng), prefill=self.prefill, max_tokens=length, purpose="proposer")
        reply = await self.caller.call(ask, place)
        if reply.finish in ("context_overflow", "content_filter"):
            raise Refused(f"the request ended in {reply.finish}")
        revision = read_revision(without_reasoning(self.prefill + reply.text))
        if revision.cause == CAUSE_PLACEHOLDER:
            raise Refused("the reply copies the sample in the instructions")
        direction = " ".join(fit(revision.cause).split())[:120] or "unnamed"
        return Proposal(apply(evidence.parent.harness, revision.edits), "proposer", direction)


def read_revision(text: str) -> Revision:
    start = re.search(r'\{\s*"(cause|edits)"', text)
    try:
        return Revision.model_validate(
            json.JSONDecoder(strict=False).raw_decode(text, start.start() if start else 0)[0]
        )
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"the reply's `{'.'.join(map(str, first['loc']))}` is wrong: {first['msg']}") from None
    except (ValueError, RecursionError):
        raise Refused("the reply holds no valid JSON object") from None


def apply(harness: ast.Harness, changes: Sequence[Edit]) -> ast.Harness:
    """Numbers refer to the harness as it was shown, so numbered edits go first, from the last item up."""
    numbered = [(edit.block, edit.number) for edit in changes if edit.op != "add"]
    if len(set(numbered)) < len(numbered):
        raise Refused("two edits change the same item")
    for edit in sorted(changes, key=lambda edit: (edit.op == "add", -(edit.number or 0))):
        block = harness.block(edit.block)
        size = len(block.body.items)
        try:
            new = () if edit.op == "remove" else edits.clauses(edit.block, fit(edit.source))
        except CheckError as error:
            raise Refused(f"an edit does not parse: {error.diagnostics[0].message}") from None
        new = tuple(item.but(locked=False) for item in new)
        if edit.op == "add":
            block = edits.add(block, *new)
        elif edit.op == "replace" and edit.number is None:
            block = edits.splice(block, 0, size, new)
        elif edit.number is not None and 1 <= edit.number <= size:
            block = edits.splice(block, edit.number - 1, 1, new)
        else:
            raise Refused(f"`{edit.block}` has no item number {edit.number}")
        harness = harness.with_block(block)
    return harness
