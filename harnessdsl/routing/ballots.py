"""What a voter is asked, and how its ballot is read and counted."""

import re
from collections.abc import Iterable, Mapping, Sequence

from harnessdsl.routing.conduct import EpisodeSummary, clip
from harnessdsl.routing.evidence import PoolEvidence
from harnessdsl.routing.profiles import Profile
from harnessdsl.runtime.vocabulary import Value

POINTS = (1.0, 0.75, 0.5, 0.25)


def question(
    text: str,
    candidates: Sequence[str],
    similar: Iterable[str],
    evidence: PoolEvidence,
    profiles: Mapping[str, Profile],
    failure: EpisodeSummary | None = None,
) -> str:
    """Candidates are known only by their place in `candidates`, from 1, so a file's name sways no vote."""
    lines = ["One model can play a task under any of these harnesses. Profiles compare each with the base."]
    for number, name in enumerate(candidates, 1):
        role = ", the base," if name == evidence.base else ""
        lines += ["", f"Candidate {number}{role} solves {evidence.validation_success(name):.0%} of validation tasks."]
        profile = profiles.get(name, Profile())
        lines += [f"  Prefer when: {preference.when}. Behavior: {preference.behavior}" for preference in profile.prefer]
        lines += [f"  Avoid when: {preference.when}. Behavior: {preference.behavior}" for preference in profile.avoid]
    for task in similar:
        tallies = {str(number): evidence.tallies[name].get(task) for number, name in enumerate(candidates, 1)}
        solved = {number: tally.success >= 0.5 for number, tally in tallies.items() if tally}
        winners, losers = (", ".join(n for n in solved if solved[n] == side) or "none" for side in (True, False))
        lines += ["", f"Similar task: {clip(evidence.tasks[task], 400)}"]
        lines += [f"  Solved by: {winners}. Failed by: {losers}."]
    ranks = min(len(POINTS), len(candidates))
    lines += ["", f"New task: {clip(text, 2000)}", ""]
    if failure:
        lines += [f"The base has just failed it: it {', '.join(failure.traits)}. {failure.steps}", ""]
    lines += [
        f"Do not solve it. Rank the {ranks} candidates that are most likely to solve it. "
        f'Reply with a JSON object whose "ranking" lists {ranks} different candidate numbers, the best first.'
    ]
    return "\n".join(lines)


def ballot_schema(candidates: Sequence[str]) -> Value:
    ranks, number = min(len(POINTS), len(candidates)), {"type": "integer", "enum": [*range(1, len(candidates) + 1)]}
    fields = {"ranking": {"type": "array", "items": number, "minItems": ranks, "maxItems": ranks}}
    return {"type": "object", "properties": fields, "required": ["ranking"], "additionalProperties": False}


def read_ballot(reply: str, candidates: Sequence[str]) -> list[str] | None:
    """The candidates that the reply's last list ranks. None if it has too few, an unknown one, or one twice."""
    *_, last = "", *re.findall(r"\[([^\[\]]*)\]", reply)
    labels = [label.strip().strip("\"'").casefold().removeprefix("candidate ") for label in last.split(",")]
    names = {str(number): name for number, name in enumerate(candidates, 1)}
    if len(labels) < min(len(POINTS), len(names)) or len(set(labels) & set(names)) < len(labels):
        return None
    return [names[label] for label in labels]


def points(ballots: Iterable[Sequence[str]], candidates: Iterable[str]) -> dict[str, float]:
    totals = dict.fromkeys(candidates, 0.0)
    for ballot in ballots:
        for name, worth in zip(ballot, POINTS, strict=False):
            totals[name] += worth
    return totals
