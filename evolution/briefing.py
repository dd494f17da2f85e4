"""What the proposer is told."""

from collections.abc import Iterator, Sequence
from random import Random

from harnessdsl.evolution.diagnosis import Cause
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.language import ast
from harnessdsl.language.formatter import format_item
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.history import clip
from harnessdsl.runtime.protocols.base import describe, dumps
from harnessdsl.runtime.values import as_text
from harnessdsl.runtime.vocabulary import Ask, Message, Note, RunTool, Submit, TellUser

_TRACES = 4
_LONGEST_STEP = 500
_LONGEST_TRACE = 3000
_MOST_TRIED = 12

CAUSE_PLACEHOLDER = "a few words"
INSTRUCTIONS = """\
You improve the harness of an LLM agent. Read its failed episodes, find a cause that several share, and repair it with \
a few general edits that will also help on other tasks. Never write the answer to one task into the harness.

A harness has five blocks. TEXT is "double-quoted", and {{ EXPRESSION }} inserts a value. * may end in `when CONDITION`.
prompt: system TEXT | user TEXT | rule TEXT * | example TEXT { call TOOL(arg: VALUE) result TEXT answer TEXT } *
tools: protocol native/json/xml/fenced | use TOOL { describe TEXT fence TEXT } | hide TOOL | answer text | \
answer prefix TEXT | answer tool NAME | answer none | prefill TEXT | stop TEXT | reply_tokens N | deny TEXT *
observation: show TEXT * | append TEXT * | clip N | unparsed TEXT *
context: keep last N | elide TEXT after N | summarize TEXT * | remember NAME = EXPRESSION * | pin TEXT *
workflow: act | think TEXT | say TEXT | call TOOL(arg: EXPRESSION) | let NAME = EXPRESSION | let NAME = ask TEXT | \
if CONDITION { } else { } | repeat N until CONDITION { } | break | submit EXPRESSION
Expressions read task.text, tools, reply.text, reply.error, call.name, call.text, call.repeats, result.text, \
result.ok, answer, answered, steps.left and memory.NAME, with: and or not == != < > + in, matches r"PATTERN", len, \
head, lower, trim, extract(text, r"PATTERN").
Keep every `deny`, `hide` and `locked` item as it is.

Reply with one JSON object and nothing else:
{"cause": "a few words", "edits": [{"op": "add", "block": "prompt", "source": "rule \\"…\\""}]}
"op" is "add", "replace" or "remove". The last two take the "number" of an item; "replace" without one rewrites the \
whole block."""


def briefing(evidence: Evidence, tried: Sequence[str], rng: Random) -> tuple[Message, ...]:
    causes = ", ".join(f"{cause}: {count}" for cause, count in evidence.causes.most_common())
    sections = {
        "Environment": _environment(evidence),
        "Harness": "\n".join(_numbered(evidence.parent.harness)),
        f"It failed {len(evidence.failures)} of {len(evidence.episodes)} training episodes": causes,
        "Already tried": "\n".join(tried[-_MOST_TRIED:]),
    }
    for number, (episode, cause) in enumerate(_sample(evidence, rng), 1):
        sections[f"Failed episode {number} ({cause})"] = clip("\n".join(_trace(episode)), _LONGEST_TRACE, "ends")
    text = "\n\n".join(f"## {title}\n{body}" for title, body in sections.items() if body)
    return Message("system", INSTRUCTIONS), Message("user", f"{text}\n\nNow give the JSON object with your edits.")


def _environment(evidence: Evidence) -> str:
    signature = evidence.signature
    lines = [f"Tool {describe(tool)}" for tool in signature.tools or ()] or ["There are no tools."]
    lines += [f"Tasks have task.{name}." for name in signature.task_fields or ()]
    lines += [f"Expressions can call {name}(…)." for name in signature.functions or ()]
    return "\n".join([*lines, *([] if evidence.abilities.prefill else ["The model takes no prefill."])])


def _numbered(harness: ast.Harness) -> Iterator[str]:
    yield from (format_item(item) for item in harness.body.items if isinstance(item, ast.Limit | ast.Require))
    for block in map(harness.block, ast.KINDS):
        default = " acts until answered" if block.kind == "workflow" else " empty"
        yield f"{'locked ' * block.locked}{block.kind}:{'' if block.body.items else default}"
        yield from (f"  {number}. {format_item(item, '  ').strip()}" for number, item in enumerate(block.body.items, 1))


def _sample(evidence: Evidence, rng: Random) -> list[tuple[Episode, Cause]]:
    return rng.sample(evidence.failures, min(_TRACES, len(evidence.failures)))


def _trace(episode: Episode) -> Iterator[str]:
    def line(speaker: str, text: str) -> str:
        return f"{speaker}: {clip(text.strip(), _LONGEST_STEP, 'ends')}"

    for ask, _ in episode.exchanges[:1]:
        yield line("task", ask.messages[-1].text)
    for event in episode.events:
        match event.request:
            case Ask(purpose="act" | "think" | "ask") as ask if ask.prefill or event.response.text:
                yield line("model", ask.prefill + event.response.text)
            case RunTool(name, args):
                yield line("call", f"{name} {dumps(args)}")
                yield line("result" if event.response.ok else "error", event.response.text)
            case Note(kind="unparsed", subject=reason) | Note(kind="denied" | "rejected", value=reason):
                yield line(event.request.kind, reason)
            case TellUser():
                yield line("user", event.response or "")
            case Submit(answer, ending):
                yield line(f"ending ({ending})", as_text(answer) or "no answer")
    if episode.grade and episode.grade.feedback:
        yield line("grader", episode.grade.feedback)
