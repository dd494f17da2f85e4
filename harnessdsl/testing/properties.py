"""Tries to break a harness's requirements and the language's guarantees."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from random import Random

from hypothesis import currently_in_test_context

from harnessdsl.language import ast
from harnessdsl.language.checker import check
from harnessdsl.language.program import Program
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.signature import Signature
from harnessdsl.testing.dice import ENTROPY_BYTES, Dice, Enough, roller, shrink
from harnessdsl.testing.findings import Failure, PropertyResult, Unreached
from harnessdsl.testing.guarantees import GUARANTEES
from harnessdsl.testing.opponent import MOST_WORK, Conversation, Property, Subject
from harnessdsl.testing.transcript import Line

_WORK_PER_CASE = 2000
_SHRINKING_WORK = 120_000


def check_properties(
    program: Program,
    signature: Signature,
    tasks: Sequence[Task] = (),
    *,
    cases: int = 200,
    seed: int = 0,
    shrinks: bool = True,
) -> PropertyResult:
    """Plays `cases` conversations, or fewer if they are very long. The program must have passed `check`."""
    if currently_in_test_context():  # Hypothesis refuses a test within a test, but only on the same thread.
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(check_properties, program, signature, tasks, cases=cases, seed=seed, shrinks=shrinks)
            return job.result()
    subject, random = Subject(program, signature, tasks), Random(str(seed))
    shortest: dict[Property, tuple[list[Line], bytes]] = {}
    reached, called, counts, endings = set[Property](), set[str](), Counter[str](), Counter[str]()

    def play(dice: Dice) -> None:
        conversation = Conversation(subject, dice)
        conversation.play()
        reached.update(conversation.reached)
        called.update(conversation.called)
        counts.update(conversation.counts, work=conversation.work)
        endings[conversation.ending] += 1
        for broken, transcript in conversation.broken.items():
            if broken not in shortest or _size(transcript.lines) < _size(shortest[broken][0]):
                shortest[broken] = transcript.lines, entropy

    roll = roller(play)
    while endings.total() < cases and counts["work"] < MOST_WORK + cases * _WORK_PER_CASE:
        entropy = random.randbytes(ENTROPY_BYTES)
        roll(entropy)
    failures = [
        _failure(subject, broken, _shrunk(subject, broken, *shortest[broken]) if shrinks else shortest[broken][0])
        for broken in (*range(len(subject.probed.probes)), *GUARANTEES)
        if broken in shortest
    ]
    return PropertyResult(
        failures=list({(f.name, f.scope, f.file, f.line): f for f in failures}.values()),
        unreached=_unreached(subject, reached),
        uncalled=[name for name in subject.tools if name not in called | set(subject.manners[""].hidden)],
        requirements=len({str(probe.node.at) for probe in subject.probed.probes if probe.event == "broken"}),
        guarantees=len(GUARANTEES),
        seed=seed,
        cases=endings.total(),
        tasks=len(tasks),
        replies=counts["replies"],
        tool_calls=counts["calls"],
        denied_calls=counts["denied"],
        endings=dict(endings.most_common()),
        warnings=[str(found) for found in check(program, signature) if found.severity == "warning"],
    )


def _size(lines: list[Line]) -> tuple[int, int]:
    return len(set(lines)), sum(len(line.text) for line in lines)


def _shrunk(subject: Subject, broken: Property, lines: list[Line], entropy: bytes) -> list[Line]:
    work = 0

    def fails(dice: Dice) -> bool:
        nonlocal lines, work
        if work > _SHRINKING_WORK:
            raise Enough
        conversation = Conversation(subject, dice)
        conversation.play(until=broken)
        work += 100 + conversation.work + len(dice.rolled)
        if broken in conversation.broken:
            lines = min(conversation.broken[broken].lines, lines, key=_size)
        return broken in conversation.broken

    shrink(fails, entropy)
    return lines


def _failure(subject: Subject, broken: Property, lines: list[Line]) -> Failure:
    if isinstance(broken, str):
        return Failure(broken, "guarantee", None, None, lines)
    require = subject.probed.probes[broken].node
    assert isinstance(require, ast.Require)
    return Failure(require.name.value, require.scope, require.at.source.name, require.at.line, lines)


def _unreached(subject: Subject, reached: set[Property]) -> list[Unreached]:
    places: list[tuple[Property, str, ast.Node]] = [
        (label, f"option {item.name.value}" if isinstance(item, ast.Option) else item.keyword, item)
        for label, item in subject.probed.clauses.items()
    ]
    places += [(index, "else", p.node) for index, p in enumerate(subject.probed.probes) if p.event == "else"]
    met = {str(node.at) for key, _, node in places if key in reached}
    missed = {Unreached(name, node.at.source.name, node.at.line) for _, name, node in places if str(node.at) not in met}
    return sorted(missed, key=lambda each: (each.file, each.line, each.clause))
