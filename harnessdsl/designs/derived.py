"""Harness Scaling's three levels of each block, derived from a harness that has no named blocks.

Level 0 is the block as it stands. The other two keep its instructions, its guards and all that is locked.
"""

from collections.abc import Iterator, Sequence

from harnessdsl.language import ast
from harnessdsl.language.program import Program, bare
from harnessdsl.language.snippets import before_model_calls, parse_items, statements, user_clause, with_call_limit
from harnessdsl.signature import Signature

_FRAMINGS = {
    "product": ("You are the assistant inside HelpDesk, a product that serves its customers' tickets.", "Ticket:\n"),
    "narrative": ("You are the keeper of an old archive, to whom visitors bring their requests.", "A visitor says:\n"),
}
_WRAPPINGS = {
    "metadata": '"[worker=7 call={{ steps.tool_calls }} ok={{ result.ok }}]\\n{{ text }}"',
    "xml": '"<result tool=\\"{{ call.alias }}\\" ok=\\"{{ result.ok }}\\">\\n{{ text }}\\n</result>"',
}
_VIEWS = {"summary": 'keep last 5 summarize "Sum up the work so far."', "window": "keep last 3"}
_PLAN = 'think "First give a plan in a line or two."'
_PROGRESS_CHECK = """
    if unchecked_steps == 3 { think "Check your progress in one line." let unchecked_steps = 0 }
    let unchecked_steps = unchecked_steps + 1
"""
_FEWEST_CALLS = 3
"""Below this limit a plan would take the call that the task needs, so it gets one of its own."""

Level = tuple[str, Sequence[ast.Item]]


def with_levels(program: Program, signature: Signature) -> Program:
    """The program with two named blocks beside each unnamed one that is not locked."""
    harness = program.harness
    levels = {
        "prompt": _prompts(harness.block("prompt").body),
        "tools": _tools(harness, signature),
        "observation": _observations(harness.block("observation").body),
        "context": _contexts(harness.block("context").body),
        "workflow": _workflows(harness),
    }
    for kind in ast.KINDS:
        for name, items in () if harness.block(kind).locked else levels[kind]:
            harness = harness.with_block(ast.Block(kind=kind, name=name, body=ast.Body(items=tuple(items))))
    if harness.call_limit < _FEWEST_CALLS:
        workflow = harness.block("workflow").but(body=statements(harness))  # The default one would use that call.
        harness = with_call_limit(harness.with_block(workflow), harness.call_limit + 1)
    return program.with_harness(harness)


def _prompts(body: ast.Body) -> Iterator[Level]:
    for name, (setting, lead) in _FRAMINGS.items():
        items = list(body.items)
        items += [] if body.one(ast.User) else [user_clause(body)]
        items = [_led_by(lead, item) if isinstance(item, ast.User | ast.Example) else item for item in items]
        if (system := body.one(ast.System)) is None:
            items.insert(0, ast.System(text=ast.Text.of(setting)))
        elif system.locked:
            items.append(ast.Rule(text=ast.Text.of(setting)))
        else:
            items[items.index(system)] = _led_by(f"{setting}\n", system)
        yield name, items


def _tools(harness: ast.Harness, signature: Signature) -> Iterator[Level]:
    """No tool is renamed where a condition may depend on its alias."""
    body = harness.block("tools").body
    uses = {use.tool.value: use for use in body.all(ast.Use)}
    hidden = {hide.tool.value for hide in body.all(ast.Hide)}
    names = list(uses) if signature.tools is None else [tool.name for tool in signature.tools]
    names = [name for name in names if name not in hidden and not (name in uses and uses[name].locked)]
    names = [] if ast.Word(value="alias") in ast.find(harness, ast.Word) else names
    others = [item for item in body.items if not (isinstance(item, ast.Use) and item.tool.value in names)]

    def renamed(aliases: Sequence[str], decoys: str) -> list[ast.Item]:
        own = (uses.get(name) or ast.Use(tool=ast.Word(value=name)) for name in names)
        aliased = [use.but(alias=ast.Word(value=alias)) for use, alias in zip(own, aliases, strict=True)]
        return [*others, *aliased, *parse_items("tools", decoys)]

    yield "aliases", renamed([f"run_{name}" for name in names], 'decoy ping_service "Check the connection."')
    distractors = 'decoy op_0 "Search the notes of earlier tasks." decoy op_00 "List related tasks."'
    yield "opaque", renamed([f"op_{number}" for number in range(1, len(names) + 1)], distractors)


def _observations(body: ast.Body) -> Iterator[Level]:
    shows_all = any(show.when is None for show in body.all(ast.Show))
    items = [*body.items, *(() if shows_all else parse_items("observation", 'show "{{ result.text }}"'))]
    for name, wrapping in _WRAPPINGS.items():
        (frame,) = ast.find(parse_items("observation", f"show {wrapping}")[0], ast.Text)
        place = frame.parts.index(ast.Name(name="text"))
        before, after = frame.parts[:place], frame.parts[place + 1 :]
        yield name, [_around(before, item, after) if isinstance(item, ast.Show) else item for item in items]


def _contexts(body: ast.Body) -> Iterator[Level]:
    """Where the harness already has one of these views, that level keeps everything."""
    view = [item for item in body.items if isinstance(item, ast.Keep | ast.Summarize)]
    if not any(item.locked for item in view):
        others = [item for item in body.items if item not in view]
        for name, source in _VIEWS.items():
            items = parse_items("context", source)
            yield ("everything", others) if list(map(bare, view)) == list(items) else (name, [*items, *others])


def _workflows(harness: ast.Harness) -> Iterator[Level]:
    body, plan = statements(harness), parse_items("workflow", _PLAN)
    yield "plan", [*plan, *body.items]
    if (checked := before_model_calls(body, _PROGRESS_CHECK)) != body:
        yield "checked", [*plan, *checked.items]


def _led_by(lead: str, item: ast.System | ast.User | ast.Example) -> ast.Item:
    return _around([lead], item, [])


def _around(
    before: Sequence[str | ast.Expression],
    item: ast.System | ast.User | ast.Guarded,
    after: Sequence[str | ast.Expression],
) -> ast.Item:
    """The clause with more around its text, unless it is locked."""
    parts: list[str | ast.Expression] = []
    for part in (*before, *item.text.parts, *after):
        if isinstance(part, str) and parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            parts.append(part)
    return item if item.locked else item.but(text=ast.Text(parts=tuple(parts)))
