"""Pieces of a harness, for code that derives one harness from another."""

from functools import lru_cache

from harnessdsl.language import ast
from harnessdsl.language.diagnostics import CheckError, Diagnostic
from harnessdsl.language.parser import parse


@lru_cache(maxsize=256)
def parse_items(kind: ast.Kind, source: str) -> tuple[ast.Item, ...]:
    """The clauses or statements that `source` holds, as they would stand in a block of that kind."""
    harness = parse(f"harness edit {{ {kind} {{\n{source}\n}} }}", "<edit>")
    if len(harness.body.items) != 1:
        raise CheckError([Diagnostic("this reaches outside its block", harness.at, "write clauses only")])
    return harness.block(kind).body.items


def statements(harness: ast.Harness) -> ast.Body:
    """Its workflow, with the default one written out."""
    body = harness.block("workflow").body
    default = f"repeat {harness.call_limit} until answered {{ act }}"
    return body if body.items else body.but(items=parse_items("workflow", default))


def user_clause(prompt: ast.Body) -> ast.User:
    """The task's message, with the default one written out."""
    (default,) = parse_items("prompt", 'user "{{ task.text }}"')
    assert isinstance(default, ast.User)
    return prompt.one(ast.User) or default


def before_model_calls(body: ast.Body, source: str) -> ast.Body:
    """The statements, with those of `source` before each `act`, `ask` and `delegate`."""

    def calls_model(item: ast.Item) -> bool:
        return isinstance(item, ast.Act) or (isinstance(item, ast.Let) and not isinstance(item.value, ast.Expression))

    def insert(node: ast.Node) -> ast.Node:
        if not isinstance(node, ast.Body):
            return node
        steps = [(*parse_items("workflow", source), item) if calls_model(item) else (item,) for item in node.items]
        return node.but(items=tuple(item for step in steps for item in step))

    return ast.rewrite(body, insert)


def with_call_limit(harness: ast.Harness, calls: int) -> ast.Harness:
    items, limit = list(harness.body.items), ast.Limit(measure="calls", amount=ast.Number(value=calls))
    slots = [item.slot for item in items]
    if limit.slot in slots:
        items[slots.index(limit.slot)] = items[slots.index(limit.slot)].but(amount=limit.amount)
    else:
        items.insert(0, limit)
    return harness.but(body=harness.body.but(items=tuple(items)))
