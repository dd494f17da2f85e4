"""An episode as a proposer reads it: what the model was shown and said, and what each clause did."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harnessdsl.evolution.diagnosis import is_step
from harnessdsl.language import ast
from harnessdsl.language.formatter import format_item
from harnessdsl.language.labels import labelled
from harnessdsl.language.program import bare
from harnessdsl.printable import brief
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.history import clip
from harnessdsl.runtime.protocols.base import dumps
from harnessdsl.runtime.values import as_text
from harnessdsl.runtime.vocabulary import Ask, Note, RunFunction, RunTool, Submit, TellUser

_LONGEST_STEP = 1500
_LONGEST_TRACE = 6000
_LONGEST_CLAUSE = 80


def trace(episode: Episode, harness: ast.Harness | None = None, longest: int = _LONGEST_TRACE) -> str:
    return clip("\n".join(trace_lines(episode, harness)), longest, "ends")


def trace_lines(episode: Episode, harness: ast.Harness | None = None) -> Iterator[str]:
    """Given the `harness`, it also has the clauses that applied, and every text that they put before the model."""
    clauses = _clauses(harness) if harness else {}
    seen: set[str] = set()

    def line(speaker: str, text: str) -> str:
        seen.add(text.strip())
        return f"{speaker}: {clip(text.strip(), _LONGEST_STEP, 'ends')}"

    for ask in [ask for ask, _ in episode.exchanges if ask.purpose != "user"][:1]:
        seen.update(message.text.strip() for message in ask.messages)
        yield line("task", ask.messages[-1].text)
    step = 0
    for event in episode.events:
        match event.request:
            case Ask() as ask if is_step(ask):
                for message in ask.messages if harness else ():
                    if message.role != "assistant" and message.text.strip() not in seen:
                        yield line("shown", message.text)
                step += 1
                cut = " (cut short)" if event.response.finish == "length" else ""
                yield line(f"step {step}, model{cut}", ask.prefill + event.response.text)
            case RunTool(name, args):
                yield line("call", f"{name} {dumps(args)}")
                yield line("result" if event.response.ok else "error", event.response.text)
            case Note(kind="unparsed", subject=reason) | Note(kind="denied" | "rejected", value=reason):
                yield line(event.request.kind, reason)
            case Note(kind="rewritten", subject=name, value=change):
                yield line("rewritten", f"{name} {dumps(change)}")
            case Note(kind="fired", subject=label) if label in clauses:
                yield line("applied", clauses[label])
            case Note(kind="let", subject=name, value=value) if harness:
                yield line(f"let {name}", dumps(value))
            case RunFunction(name) if harness:
                yield line(f"{name}()", dumps(event.response))
            case TellUser():
                yield line("user", event.response or "")
            case Submit(answer, ending):
                yield line(f"ending ({ending})", as_text(answer) or "no answer")
    if episode.grade and episode.grade.feedback:
        yield line("grader", episode.grade.feedback)


def first_request(episode: Episode) -> str:
    """All that the prompt's clauses produced."""
    messages = next((ask.messages for ask, _ in episode.exchanges if is_step(ask)), ())
    said = ((m.role, " ".join([m.text, *(f"{call.name} {call.arguments}" for call in m.calls)])) for m in messages)
    return clip(
        "\n".join(f"{role}: {clip(text, _LONGEST_STEP, 'ends')}" for role, text in said), _LONGEST_TRACE, "ends"
    )


def clause_counts(harness: ast.Harness, episodes: Sequence[Episode]) -> str:
    """In how many episodes each conditional clause or branch applied."""
    fired = [(episode.success, {note.subject for note in episode.notes("fired")}) for episode in episodes]
    counts = Counter((label, success) for success, labels in fired for label in labels)
    return "\n".join(
        f"- {counts[label, True]} solved, {counts[label, False]} failed: {source}"
        for label, source in _clauses(harness).items()
    )


def _clauses(harness: ast.Harness) -> dict[str, str]:
    sources = {label: " ".join(format_item(bare(item)).split()) for label, item in labelled(harness)}
    return {label: brief(text, _LONGEST_CLAUSE) for label, text in sources.items()}
