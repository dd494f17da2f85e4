"""Why an episode failed: the earliest step that explains it, by rules over its record."""

from enum import StrEnum

from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.vocabulary import Ask, Ending, Note, RunTool


class Cause(StrEnum):
    """Each is a direction in which to repair a harness."""

    TRUNCATED = "truncated reply"
    UNREADABLE = "unreadable reply"
    REFUSED = "refused call"
    TOOL_ERROR = "tool error"
    REPEATED = "repeated call"
    OVERFLOW = "context too long"
    OUT_OF_STEPS = "out of steps"
    NO_TOOL = "no tool used"
    WRONG_ANSWER = "wrong answer"


_ENDINGS = {
    Ending.CONTEXT_OVERFLOW: Cause.OVERFLOW,
    Ending.TOKEN_LIMIT: Cause.OVERFLOW,
    Ending.VIOLATION: Cause.REFUSED,
}


def diagnose(episode: Episode, *, has_tools: bool) -> Cause:
    if episode.ending in _ENDINGS:
        return _ENDINGS[episode.ending]
    calls: list[RunTool] = []
    for event in episode.events:
        match event.request:
            case Ask(purpose="act") if event.response.finish == "length":
                return Cause.TRUNCATED
            case Note(kind="unparsed"):
                return Cause.UNREADABLE
            case Note(kind="denied"):
                return Cause.REFUSED
            case RunTool() if event.request in calls:
                return Cause.REPEATED
            case RunTool() if not event.response.ok:
                return Cause.TOOL_ERROR
            case RunTool():
                calls.append(event.request)
    if episode.ending in (Ending.CALL_LIMIT, Ending.TIME_LIMIT):
        return Cause.OUT_OF_STEPS
    return Cause.NO_TOOL if has_tools and not calls else Cause.WRONG_ANSWER
