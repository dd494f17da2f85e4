"""Behavior profiles that a model writes from the differences between a sibling and the base."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

from harnessdsl.routing.conduct import clip
from harnessdsl.routing.evidence import PoolEvidence
from harnessdsl.routing.profiles import MOST_PREFERENCES, PairedResult, Preference, Profile, pairs, profiles_by_rules
from harnessdsl.routing.voters import Voter
from harnessdsl.runs.concurrency import map_concurrently
from harnessdsl.runtime.caller import CallSite

_MOST_DIFFERENCES = 16
_REPLY_TOKENS = 512
_SCHEMA = Profile.model_json_schema()
_QUESTION = """\
One model played the same {total} tasks under two harnesses, a base and a sibling. Here are tasks on which they differ.

{differences}

Group these differences by a condition that can be seen in a task before it is tried. Reply with one JSON object with \
two lists: "prefer", for where the sibling is better, and "avoid", for where it is worse. Each has at most {most} \
items, and each item is an object with "when", the condition, and "behavior", what the sibling does differently."""


async def profiles_by_model(evidence: PoolEvidence, writer: Voter) -> tuple[dict[str, Profile], int]:
    """The profiles, for a call each at most, and the number of invalid replies, for which the rules stood in."""
    profiles = profiles_by_rules(evidence)
    paired = {name: list(pairs(evidence, name)) for name in profiles}
    names = [name for name in profiles if any(pair.gain for pair in paired[name])]

    async def write(name: str) -> Profile | None:
        site = CallSite(name, 0, evidence.version, "profile")
        return read_profile(await writer.ask(_question(paired[name]), _SCHEMA, site, "profile", _REPLY_TOKENS))

    written = await map_concurrently(write, names, writer.caller.model.concurrency)
    valid = {name: profile for name, profile in zip(names, written, strict=True) if profile}
    return profiles | valid, len(names) - len(valid)


def read_profile(reply: str) -> Profile | None:
    """None unless the reply holds a profile with a preference in it."""
    for start in re.finditer(r'\{\s*"(prefer|avoid)"', reply):
        with suppress(ValueError, RecursionError):
            profile = Profile.model_validate(json.JSONDecoder(strict=False).raw_decode(reply, start.start())[0])
            prefer, avoid = _tidy(profile.prefer), _tidy(profile.avoid)
            if prefer or avoid:
                return Profile(prefer=prefer, avoid=avoid)
    return None


def _tidy(preferences: Sequence[Preference]) -> list[Preference]:
    short = (
        Preference(when=clip(preference.when, 200), behavior=clip(preference.behavior, 200))
        for preference in preferences
    )
    return [preference for preference in short if preference.when and preference.behavior][:MOST_PREFERENCES]


def _question(paired: Sequence[PairedResult]) -> str:
    """Gains and losses take turns, the largest first, so that the rarer kind is shown too."""
    ordered = sorted(paired, key=lambda pair: -abs(pair.gain))
    turns = zip_longest([pair for pair in ordered if pair.gain > 0], [pair for pair in ordered if pair.gain < 0])
    differences = [
        f"Task: {clip(pair.text, 400)}\nThe sibling is {'better' if pair.gain > 0 else 'worse'}.\n"
        f"Sibling: {', '.join(pair.sibling.traits)}. {pair.sibling.steps}\n"
        f"Base: {', '.join(pair.base.traits)}. {pair.base.steps}"
        for turn in turns
        for pair in turn
        if pair
    ]
    shown = "\n\n".join(differences[:_MOST_DIFFERENCES])
    return _QUESTION.format(total=len(paired), differences=shown, most=MOST_PREFERENCES)
