"""Calls as fenced blocks, labelled with the tool's fence or its name."""

import re
from collections.abc import Iterator, Mapping, Sequence

from harnessdsl.runtime.protocols.base import Offer, TextProtocol, Written, describe, dumps, read_arguments, typed
from harnessdsl.runtime.vocabulary import Value

_OPENING = re.compile(r"(?<!`)(`{3,})[ \t]*([^\s`]*)[ \t]*(?:\r?\n)?")
_LABELLED = re.compile(r"\s*`{3,}[ \t]*[^\s`]+\s*")
_HEREDOC = re.compile(r"""<<-?[ \t]*["']?([A-Za-z_]\w*)""")
_LINE = re.compile(r"[^\n]*\n?")
_BREAK_OR_FENCE = re.compile(r"\n|`{3,}")
_DATA = {"", "json", "jsonc", "json5", "js", "javascript", "python", "py", "yaml", "text", "txt"}


class FencedCalls(TextProtocol):
    def manual(self, offers: Sequence[Offer]) -> str:
        def entry(offer: Offer) -> str:
            inside = (offer.tool.main_parameter or "").upper() if offer.fence else '{"PARAMETER": VALUE}'
            return f"{describe(offer.tool)}\nTo call it, reply with:\n{_block(offer, inside)}"

        return "\n".join(["Tools:", *(f"- {entry(offer)}" for offer in offers)])

    def write(self, offer: Offer, args: Mapping[str, Value]) -> str:
        if offer.fence and list(args) == [offer.tool.main_parameter]:
            (value,) = args.values()
            return _block(offer, value if isinstance(value, str) else dumps(value))
        return _block(Offer(offer.tool), dumps(dict(args)))

    def read(self, text: str, offers: Mapping[str, Offer]) -> list[Written]:
        fenced = {offer.fence: offer.tool for offer in offers.values() if offer.fence}
        calls = []
        for label, inside in _blocks(text):
            tool = fenced.get(label) or (None if label in offers else fenced.get(label.lower()))
            if tool and tool.main_parameter:
                args = {tool.main_parameter: typed(tool, tool.main_parameter, inside)}
                calls.append(Written(tool.name, read_arguments(tool.name, args)))
            elif label in offers or (label.lower() not in _DATA and re.match(r'\s*\{\s*["}]', inside)):
                calls.append(Written(label, read_arguments(label, inside)))
        return calls


def _block(offer: Offer, inside: str) -> str:
    ambiguous = '"""' in inside or _HEREDOC.search(inside)
    ticks = "`" * max([4 if ambiguous else 3, *(len(run) + 1 for run in re.findall("`+", inside))])
    return f"{ticks}{offer.fence or offer.tool.name}\n{inside}\n{ticks}"


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """The label and the inside of each outermost block. The end of the text closes an open one."""
    position = 0
    last_seen = {line[0].strip(): line.start() for line in _LINE.finditer(text)}
    while opening := _OPENING.search(text, position):
        end, position = _closing(text, opening, last_seen)
        inside = text[opening.end() : end]
        yield opening[2], inside.removesuffix("\n").removesuffix("\r") if opening[0].endswith("\n") else inside.strip()


def _closing(text: str, opening: re.Match[str], last_seen: Mapping[str, int]) -> tuple[int, int]:
    """Where a block's inside ends, and where the text goes on.

    A fence is content while a labelled fence, a heredoc or a triple-quoted string is open within the block.
    """
    ticks, depth, heredoc, quoted = opening[1], 0, None, False
    inline = None if opening[0].endswith("\n") else _BREAK_OR_FENCE.search(text, opening.end())
    if inline and inline[0].startswith(ticks):
        return inline.start(), inline.start() + len(ticks)
    for match in _LINE.finditer(text, opening.end()):
        line, start = match[0].rstrip(), match.start()
        if len(ticks) > 3 and line == ticks:
            return start, match.end()
        if heredoc:
            heredoc = None if line.strip() == heredoc else heredoc
            continue
        if line.count('"""') % 2:
            quoted = not quoted and text.find('"""', match.end()) >= 0
        if quoted:
            continue
        if line.lstrip().startswith(ticks) and _LABELLED.fullmatch(line):
            depth += 1
        elif line.endswith(ticks) and (not (before := line.rstrip("`")).strip() or ticks not in before):
            if depth == 0 and (not before.strip() or last_seen.get(ticks, -1) < start):
                return start + len(before) * bool(before.strip()), match.end()
            depth = max(depth - 1, 0)
        elif (marker := _HEREDOC.search(line)) and last_seen.get(marker[1], -1) > start:
            heredoc = marker[1]
    return len(text), len(text)
