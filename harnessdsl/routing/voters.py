"""Models that give their opinion to the router."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from harnessdsl.errors import Outage, RunError
from harnessdsl.runtime.caller import Caller, CallSite
from harnessdsl.runtime.protocols.reasoning import without_reasoning
from harnessdsl.runtime.vocabulary import Ask, Constraint, Message, Value
from harnessdsl.session.session import Session


@dataclass(frozen=True)
class Voter:
    caller: Caller

    async def ask(self, question: str, schema: Value, site: CallSite, purpose: str, least_tokens: int = 0) -> str:
        """Its reply, less any reasoning. Where it can be made to, the reply fits the JSON Schema."""
        model, constraint = self.caller.model, Constraint(schema=json.dumps(schema))
        length = least_tokens if least_tokens > model.reply_tokens else None
        ask = Ask((Message("user", question),), max_tokens=length, purpose=purpose, constraint=constraint)
        try:
            return without_reasoning((await self.caller.call(ask, site)).text)
        except Outage as outage:
            hint = "try again when it is back, or leave it out"
            raise RunError(f"the voter {model.name} does not answer: {outage.message}", hint) from None


def voters_of(session: Session, roles: Iterable[str]) -> list[Voter]:
    return [Voter(session.callers[role]) for role in roles]
