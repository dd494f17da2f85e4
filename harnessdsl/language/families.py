"""Flattens `extends` and `+=`."""

from collections.abc import Sequence

from harnessdsl.language import ast
from harnessdsl.language.diagnostics import Diagnostic
from harnessdsl.limits import DEFAULT_MODEL_CALLS


def flatten(child: ast.Harness, parent: ast.Harness | None) -> ast.Harness:
    """One harness with no `extends` and no `+=`. What is given twice stays twice, for the checker to report."""
    whole = [item for item in child.body.items if not (isinstance(item, ast.Block) and item.adds)]
    flat = child.but(extends=None, body=child.body.but(items=_overlay(parent.body.items if parent else (), whole)))
    for addition in child.body.all(ast.Block):
        if addition.adds:
            flat = flat.with_block(_add(flat.block(addition.kind, addition.name), addition))
    return flat


def raised_limits(child: ast.Harness, parent: ast.Harness) -> list[Diagnostic]:
    problems = []
    for limit in child.body.all(ast.Limit):
        most = parent.limit(limit.measure) or (DEFAULT_MODEL_CALLS if limit.measure == "calls" else None)
        if most is not None and limit.amount.value > most:
            hint = f"a child may only lower a limit: use at most {most}, or raise it in the parent"
            problems.append(Diagnostic(f"this raises the parent's `{limit.slot} {most}`", limit.amount.at, hint))
    return problems


def _overlay(old: Sequence[ast.Item], new: Sequence[ast.Item]) -> tuple[ast.Item, ...]:
    """`old` and then `new`, where a new item takes the place of an old one with its slot."""
    items = list(old)
    places = {item.slot: place for place, item in enumerate(old) if item.slot is not None}
    for item in new:
        if item.slot in places:
            items[places.pop(item.slot)] = item
        else:
            items.append(item)
    return tuple(items)


def _add(block: ast.Block, addition: ast.Block) -> ast.Block:
    locks_block = addition.locked and block.kind == "workflow"
    items = [item.but(locked=True) if addition.locked and not locks_block else item for item in addition.body.items]
    body = block.body.but(items=_overlay(block.body.items, items), closing=block.body.closing + addition.body.closing)
    comments = block.comments + addition.comments
    return block.but(at=addition.at, body=body, comments=comments, locked=block.locked or locks_block)
