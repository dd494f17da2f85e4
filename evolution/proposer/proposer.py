"""A model that reads failed episodes, names their causes and proposes edits."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from random import Random
from statistics import median_low
from typing import TypeVar

from harnessdsl.errors import BudgetExhausted, Outage, RequestRefused, RunError
from harnessdsl.evolution.candidate import PROPOSER
from harnessdsl.evolution.diagnosis import Direction
from harnessdsl.evolution.directions import named
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.proposer.briefing import CAUSE_PLACEHOLDER, briefing, survey
from harnessdsl.evolution.proposer.hidden import held_out_files
from harnessdsl.evolution.proposer.history import SearchHistory
from harnessdsl.evolution.proposer.replies import (
    Survey,
    apply,
    as_name,
    parse_file,
    read,
    read_revision,
    with_blocks_of,
)
from harnessdsl.evolution.proposer.workspace import INSTRUCTIONS, Workspace
from harnessdsl.evolution.validator import Refused, Validator
from harnessdsl.evolution.variation import Proposal
from harnessdsl.language import ast
from harnessdsl.models.agent import CHILD, AgentModel
from harnessdsl.runs.database import digest
from harnessdsl.runtime.caller import CallSite
from harnessdsl.runtime.protocols.reasoning import without_reasoning
from harnessdsl.runtime.vocabulary import Ask, Message
from harnessdsl.session.session import Session
from harnessdsl.session.setup import Setup

T = TypeVar("T")

_LEAST_REPLY_TOKENS = 384
_SURVEYED = 12
_STRIKES = 2
_WEIGHT = 8
"""On the scale of the operators' weights."""
_TOO_DEAR = "the budget cannot afford the most that its next call could use"


class Proposer:
    name = PROPOSER

    def __init__(self, session: Session, validator: Validator) -> None:
        self._caller = session.callers["proposer"]
        self._is_policy = self._caller.model is session.callers["policy"].model
        self._prefills = bool(session.capabilities["proposer"].prefill)
        self._store = session.store
        self._say = session.evaluator.progress.say
        self._validator = validator
        self._positions = count()
        self._strikes = 0
        self._proven = self._too_dear = self._was_refused = False

    @property
    def given_up(self) -> bool:
        return self._too_dear or self._strikes >= _STRIKES

    def suits(self, direction: Direction) -> float:
        return 0 if self.given_up else _WEIGHT

    async def find_directions(self, evidence: Evidence, rng: Random) -> list[Direction]:
        """Its own grouping of a sample of the failures, for one call. A reply that cannot be read gives none."""
        failures = rng.sample(evidence.failures, min(_SURVEYED, len(evidence.failures)))
        if self.given_up or len(failures) < 2:
            return []
        try:
            groups = read(
                Survey, await self._reply(self._ask(survey(evidence, failures, self._validator), '{"directions": ['))
            ).directions
        except Refused as refusal:
            self._say(f"  the proposer names no directions: {refusal}")
            return []
        found = []
        for group in groups:
            steps = {failures[c.number - 1][0].task_id: c.step for c in group.episodes if 0 < c.number <= len(failures)}
            if len(steps) > 1 and (name := as_name(group.name)) not in ("", CAUSE_PLACEHOLDER):
                step = median_low(steps.values())
                found.append(named(f"{name} (step {step})" if step > 1 else name, list(steps), evidence))
        return found

    async def propose(
        self, evidence: Evidence, history: SearchHistory, admit: Callable[[Proposal], T], rng: Random
    ) -> T | None:
        """A child of the evidence's parent. A refused reply goes back once, with the reason."""
        ask, reply = self._request(evidence, history, rng), ""
        try:
            try:
                child = admit(self._proposal(reply := await self._reply(ask), evidence))
            except Refused as refusal:
                if not reply:
                    raise
                again = self._follow_up(ask, reply, f"That is refused: {refusal}\nCorrect it.")
                child = admit(self._proposal(await self._reply(again), evidence))
        except Refused as refusal:
            self._strike(refusal)
            return None
        self._strikes, self._proven = 0, True
        return child

    def _request(self, evidence: Evidence, history: SearchHistory, rng: Random) -> Ask:
        return self._ask(briefing(evidence, history, self._validator, rng), '{"cause": "')

    def _follow_up(self, ask: Ask, reply: str, refusal: str) -> Ask:
        return replace(ask, messages=(*ask.messages, Message("assistant", reply), Message("user", refusal)))

    def _restored(self, harness: ast.Harness) -> ast.Harness:
        return harness

    def _proposal(self, reply: str, evidence: Evidence) -> Proposal:
        revision, parent = read_revision(reply), evidence.parent.harness
        if revision.cause == CAUSE_PLACEHOLDER:
            raise Refused("the reply copies the sample in the instructions")
        if revision.harness is None:
            harness = apply(parent, revision.edits)
        else:
            harness = with_blocks_of(self._restored(parse_file(revision.harness)), parent)
        return Proposal(
            harness, self.name, as_name(revision.cause) or (evidence.direction.name if evidence.direction else "")
        )

    def _ask(self, messages: tuple[Message, ...], opening: str) -> Ask:
        length = max(self._caller.model.reply_tokens, _LEAST_REPLY_TOKENS)
        return Ask(messages, prefill=opening * self._prefills, max_tokens=length, purpose="proposer")

    async def _reply(self, ask: Ask) -> str:
        """One refused request is recorded as a reply is, so that a resumed search neither pays nor decides anew.

        A second in a row stops the search, unless the proposer is only the policy standing in for one.
        """
        site = CallSite("", 0, next(self._positions), "proposer")
        record = f"proposer refused {digest(site, ask)}"
        hint = f"fix that, then run again with --out {self._store.folder}"
        if not (reason := self._store.recall(record)):
            try:
                reply = await self._caller.call(ask, site)
            except RequestRefused as error:
                if self._was_refused and not self._is_policy:
                    raise RunError(f"the proposer's requests are refused: {error.message}", hint) from None
                self._store.record(record, reason := error.message)
            except BudgetExhausted:
                self._store.record(record, reason := _TOO_DEAR)
            except Outage as outage:
                raise RunError(f"the proposer cannot be reached: {outage.message}", hint) from None
        self._was_refused = bool(reason)
        if reason:
            self._too_dear = reason == _TOO_DEAR
            raise Refused(reason)
        if reply.finish in ("context_overflow", "content_filter"):
            raise Refused(f"the request ended in {reply.finish}")
        return without_reasoning(ask.prefill + reply.text)

    def _strike(self, refusal: Refused) -> None:
        """Only a model that has never given a valid edit is written off. Otherwise it just gets less of the effort."""
        if self._too_dear:
            return self._say(f"  the proposer is not asked again: {refusal}")
        self._say(f"  the proposer's edit is refused: {' '.join(str(refusal).splitlines()[:2])}")
        self._strikes += not self._proven
        if self.given_up:
            self._say("  it is not asked again; name a stronger model with --proposer")


class AgentProposer(Proposer):
    """A coding agent, which reads the evidence as files and edits the harness in place."""

    def __init__(self, session: Session, validator: Validator, agent: AgentModel) -> None:
        super().__init__(session, validator)
        self._agent = agent
        self._hiding = session.evaluator.driver.hiding

    async def find_directions(self, evidence: Evidence, rng: Random) -> list[Direction]:
        """It has every trace when it proposes, so a run just to group them would be wasted."""
        return []

    def _request(self, evidence: Evidence, history: SearchHistory, rng: Random) -> Ask:
        self._workspace = Workspace.of(evidence, history, self._validator, self._hiding)
        self._agent.files = self._workspace.files
        return self._ask((Message("user", self._workspace.instructions),), "")

    def _follow_up(self, ask: Ask, reply: str, refusal: str) -> Ask:
        files = self._workspace.files
        instructions = f"{self._workspace.instructions}\n\n## Your edit, which is in {CHILD}\n{refusal}"
        self._agent.files = files | {CHILD: read_revision(reply).harness or files[CHILD], INSTRUCTIONS: instructions}
        return self._ask((Message("user", instructions),), "")

    def _restored(self, harness: ast.Harness) -> ast.Harness:
        return self._workspace.restored(harness)


def make_proposer(setup: Setup, session: Session, validator: Validator) -> Proposer | None:
    if "proposer" not in session.callers:
        return None
    if isinstance(agent := session.callers["proposer"].model, AgentModel):
        agent.hidden = list(held_out_files(setup, session.store.folder))
        return AgentProposer(session, validator, agent)
    return Proposer(session, validator)
