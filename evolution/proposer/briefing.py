"""What the proposer is told. Programs tell the prompts apart by their opening words and headings, so those stay."""

from collections.abc import Iterator, Mapping, Sequence
from random import Random

from harnessdsl.evolution.diagnosis import Fault
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.proposer.history import SearchHistory, outcome
from harnessdsl.evolution.proposer.numbering import numbered
from harnessdsl.evolution.proposer.traces import clause_counts, first_request, trace
from harnessdsl.evolution.validator import Validator
from harnessdsl.language.reference import reference
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.history import clip
from harnessdsl.runtime.protocols.base import describe, dumps
from harnessdsl.runtime.vocabulary import Message

_TRACES = 4
_LONGEST_IN_A_SURVEY = 2000
_SAMPLE_VALUES = 2
_LONGEST_VALUE = 600

CAUSE_PLACEHOLDER = "a few words"
SURVEY = """\
You study why an LLM agent fails. For each episode below, find the earliest step that explains its failure. Then group \
the episodes that one change to the agent's prompt, tools or workflow could repair, and name each group after its cause.

Reply with one JSON object and nothing else:
{"directions": [{"name": "a few words", "episodes": [{"number": 1, "step": 1}, {"number": 4, "step": 2}]}]}"""
GOAL = """\
You improve the harness of an LLM agent. Read its failed episodes, find a cause that several share, and repair it with \
a few general edits that will also help on other tasks. Never write the answer to one task into the harness. A weak \
model often ignores advice, so prefer what the harness can do for it: rewrite a call, take the answer from a result, \
show the nearest solved examples. Of two harnesses that score alike, the shorter wins."""
RULES = """\
Change only the five blocks, so add no `define`. Keep every `locked` item and `hide` as it is. Keep every `deny`, \
`reject`, `confirm` and `rewrite` with its condition, and each `remember` that those read; you may reword their \
messages. Go on reading every field of the task that the harness reads. Name no file or model but those under \
Environment."""
_REPLY = """\
Reply with one JSON object and nothing else:
{"cause": "a few words", "edits": [{"op": "add", "block": "prompt", "source": "rule \\"…\\""}]}
"op" is "add", "replace" or "remove". The last two take the "number" of an item, such as 2, or "2.1" for a nested \
statement; "replace" without one rewrites the whole block. "add" with a number goes after that item, and "2.0" is the \
start of item 2. To rewrite the whole file, give {"cause": "a few words", "harness": "harness NAME { … }"} instead."""


def briefing(evidence: Evidence, history: SearchHistory, validator: Validator, rng: Random) -> tuple[Message, ...]:
    """Asks for edits."""
    harness = evidence.parent.harness
    sections = {"Environment": "", "Harness": "\n".join(numbered(harness))} | situation(evidence, history, validator)
    failures = rng.sample(evidence.targets, min(_TRACES, len(evidence.targets)))
    for episode, _ in failures[:1]:
        sections["The first request of failed episode 1"] = first_request(episode)
    for number, (episode, fault) in enumerate(failures, 1):
        sections[f"Failed episode {number} ({fault.cause} at step {fault.step})"] = trace(episode, harness)
    for episode in rng.sample(evidence.successes, min(len(evidence.successes), 1)):
        sections["A solved episode"] = trace(episode, harness)
    request = f"{joined(sections)}\n\nNow give the JSON object with your edits."
    return Message("system", "\n\n".join([GOAL, reference(), RULES, _REPLY])), Message("user", request)


def situation(evidence: Evidence, history: SearchHistory, validator: Validator) -> dict[str, str]:
    """The sections that a model and an agent both get."""
    direction, parent = evidence.direction, evidence.parent
    causes = ", ".join(f"{cause}: {count}" for cause, count in evidence.causes.most_common())
    scored = [each for each in history.candidates if each.program.fingerprint == parent.fingerprint and each.validation]
    return {
        "Environment": "\n".join(_environment(evidence, validator)),
        f"It failed {len(evidence.failures)} of {len(evidence.episodes)} training episodes": causes,
        "In validation": "\n".join(f"It is {each.label}: {outcome(each)}" for each in scored),
        "Episodes in which each clause applied": clause_counts(parent.harness, evidence.episodes),
        "What to repair": f"{direction.name} ({len(direction.tasks)} tasks)" if direction else "",
        **history.sections(),
    }


def survey(evidence: Evidence, failures: Sequence[tuple[Episode, Fault]], validator: Validator) -> tuple[Message, ...]:
    """Asks for repair directions."""
    sections = {"Environment": "\n".join(_environment(evidence, validator))}
    for number, (episode, _) in enumerate(failures, 1):
        sections[f"Episode {number}"] = trace(episode, longest=_LONGEST_IN_A_SURVEY)
    return Message("system", SURVEY), Message("user", joined(sections))


def joined(sections: Mapping[str, str]) -> str:
    return "\n\n".join(f"## {title}\n{body}" for title, body in sections.items() if body)


def _environment(evidence: Evidence, validator: Validator) -> Iterator[str]:
    signature, base = evidence.signature, validator.base
    for tool in signature.tools or ():
        yield f"Tool {describe(tool)}" + "".join(f" Its results have result.{name}." for name in tool.fields or ())
    if not signature.tools:
        yield "There are no tools."
    if signature.has_user:
        yield "There is a user, who answers each reply that has no call."
    for name in signature.task_fields or ():
        if name in validator.withheld:
            yield f"task.{name} gives the answer away, and may not be read."
            continue
        values = list(
            dict.fromkeys(dumps(task.fields[name]) for task in evidence.tasks.values() if name in task.fields)
        )
        samples = " or ".join(clip(value, _LONGEST_VALUE, "ends") for value in values[:_SAMPLE_VALUES])
        yield f"Tasks have task.{name}." + f" For example: {samples}" * bool(samples)
    for name, counts in (signature.functions or {}).items():
        yield f"Expressions can call {name}(…). It takes at least {counts.start} arguments."
    for name, schema in signature.types.items():
        yield f"`answer json {name}` means {clip(dumps(schema), _LONGEST_VALUE, 'ends')}"
    for path, bank in base.banks.items():
        yield f'bank("{path}") has {len(bank.rows):,} rows, with {", ".join(sorted(bank.columns))}.'
    for path, text in base.schemas.items():
        yield f'`answer json "{path}"` means {clip(text, _LONGEST_VALUE, "ends")}'
    yield from (f"A step can be `using {name}`." for name in sorted(validator.models))
    if not evidence.capabilities.prefill:
        yield "The model takes no prefill."
