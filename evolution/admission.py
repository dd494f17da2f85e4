"""What a child must pass before it costs an episode."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harnessdsl.evolution.plan import Splits
from harnessdsl.language import ast
from harnessdsl.language.checker import check, errors
from harnessdsl.language.diagnostics import CheckError
from harnessdsl.language.formatter import format_item
from harnessdsl.language.parser import parse
from harnessdsl.language.program import Program, bare
from harnessdsl.runtime.interfaces import Abilities
from harnessdsl.runtime.vocabulary import Task
from harnessdsl.signature import Signature


class Refused(Exception):
    """Why a proposal was turned down."""


@dataclass
class Gate:
    base: Program
    signature: Signature
    abilities: Abilities
    splits: Splits
    examples: bool = True
    """Whether a child may hold training tasks. It may never hold validation or test tasks."""

    def __post_init__(self) -> None:
        self.known = {self.base.fingerprint}

    def admit(self, harness: ast.Harness) -> Program:
        """The child as it will be read from its file. Raises Refused."""
        try:
            child = self.base.with_harness(parse(self.base.with_harness(harness).source, "<proposal>"))
        except CheckError as error:
            raise Refused(error.diagnostics[0].message) from None
        if child.fingerprint in self.known:
            raise Refused("it equals a known harness")
        for delegate in ast.find(child.harness, ast.Delegate):
            if delegate.path.value not in self.base.delegates:
                raise Refused(f"it delegates to a file that the base does not use: {delegate.path.value}")
        if found := errors(check(child, self.signature)):
            raise Refused(f"{found[0].message} ({found[0].hint})")
        _keeps_promises(self.base.harness, child.harness)
        prefills = [found.block("tools").body.one(ast.Prefill) for found in (self.base.harness, child.harness)]
        if prefills[1] and not (prefills[0] or self.abilities.prefill):
            raise Refused("the model is not known to take a prefill")
        if quoted(child, [*self.splits.validation, *self.splits.test], beyond=self.base):
            raise Refused("it quotes a validation or test task")
        if not self.examples and quoted(child, self.splits.train, beyond=self.base):
            raise Refused("it quotes a training task, and examples are turned off")
        self.known.add(child.fingerprint)
        return child


def quoted(program: Program, tasks: Iterable[Task], beyond: Program | None = None) -> list[Task]:
    """The tasks whose whole text stands in the harness, and not already in `beyond`."""
    words, before = _words_of(program), _words_of(beyond) if beyond else ""
    return [task for task in tasks if (text := _words(task.text)).strip() and text in words and text not in before]


def _words_of(program: Program) -> str:
    texts = ast.find(program.harness, ast.Text)
    return "|".join(_words(part) for text in texts for part in text.parts if isinstance(part, str))


def _words(text: str) -> str:
    """Text without its case and spacing, padded so that it is found only as whole words."""
    return " " + " ".join(re.findall(r"\w+|[^\w\s]", text.casefold().strip().rstrip("?.!"))) + " "


def _keeps_promises(base: ast.Harness, child: ast.Harness) -> None:
    if _fixed(base) != _fixed(child):
        raise Refused("it changes more than the five blocks")
    guards: list[ast.Item] = []
    for kind in ast.KINDS:
        old, new = base.block(kind), child.block(kind)
        if old.locked and new != old:
            raise Refused(f"it changes the locked `{kind}` block")
        kept = [item for item in old.body.items if old.locked or item.locked or isinstance(item, ast.Deny | ast.Hide)]
        for item in kept:
            if (bare(item), item.locked) not in [(bare(other), other.locked) for other in new.body.items]:
                raise Refused(f"it drops `{format_item(bare(item))}`")
        guards += kept
    if _memory_behind(guards, base) != _memory_behind(guards, child):
        raise Refused("it changes a `remember` that a kept clause reads")
    hidden = {hide.tool.value for hide in base.block("tools").body.all(ast.Hide)}
    calls = [
        {bare(c) for c in ast.find(h.block("workflow"), ast.Call) if c.tool.value in hidden} for h in (base, child)
    ]
    if not calls[1] <= calls[0]:
        raise Refused("its workflow calls a hidden tool")


def _fixed(harness: ast.Harness) -> list[ast.Item]:
    return [item for item in harness.body.items if not isinstance(item, ast.Block) or item.name]


def _memory_behind(guards: Sequence[ast.Item], harness: ast.Harness) -> list[ast.Item]:
    """The `remember` clauses on which the guards depend, directly or through one another."""
    remembers = harness.block("context").body.all(ast.Remember)
    needed: list[ast.Item] = []
    while True:
        nodes = [node for item in [*guards, *needed] for node in ast.walk(item)]
        memory = ast.Name(name="memory")
        fields = [node.field.value for node in nodes if isinstance(node, ast.Attribute) and node.record == memory]
        whole = nodes.count(memory) > len(fields)
        found: list[ast.Item] = [bare(clause) for clause in remembers if whole or clause.name.value in fields]
        if found == needed:
            return needed
        needed = found
