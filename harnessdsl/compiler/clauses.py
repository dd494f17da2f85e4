"""Clauses as an executor's attributes and methods."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import libcst as cst

from harnessdsl.compiler import python as py
from harnessdsl.compiler.expressions import Expressions, member
from harnessdsl.language import ast

_ANYWHERE = Expressions()
_IN_CALL = Expressions(in_call=True)
_CLIPPED = Expressions({"result": "clipped"}, in_call=True)


class ClauseCompiler:
    """`fired` builds the statement that notes that a clause applied."""

    def __init__(self, harness: ast.Harness, fired: Callable[[ast.Item], py.Statement]) -> None:
        self.top = harness.body
        self.prompt, self.tools, self.observation, self.context = (harness.block(kind).body for kind in ast.KINDS[:4])
        self.fired = fired

    def attributes(self) -> list[py.Statement]:
        limits = {limit.measure: limit.amount.value for limit in self.top.all(ast.Limit)}
        style = self._tool_style()
        clip, keep, elide = self.observation.one(ast.Clip), self.context.one(ast.Keep), self.context.one(ast.Elide)
        values = {
            "limits": py.call("Limits", **limits) if limits else None,
            "tool_style": py.call("ToolStyle", **style) if style else None,
            "clip": clip and clip.amount.value,
            "clip_side": clip and clip.side,
            "keep_last": keep and keep.last and keep.last.value,
            "elide_after": elide and elide.after.value,
            "summarizes": bool(self.context.one(ast.Summarize)) or None,
        }
        return [py.assign(name, value) for name, value in values.items() if value is not None]

    def _tool_style(self) -> dict[str, Any]:
        tools, uses = self.tools, self.tools.all(ast.Use)
        protocol, answer = tools.one(ast.Protocol), tools.one(ast.Answer)
        length, effort = tools.one(ast.ReplyTokens), tools.one(ast.Effort)
        style = {
            "protocol": protocol and protocol.name,
            "aliases": {use.tool.value: use.alias.value for use in uses if use.alias},
            "fences": {use.tool.value: fence.label.value for use in uses for fence in use.body.all(ast.Fence)},
            "hidden": [hide.tool.value for hide in tools.all(ast.Hide)],
            "answer": answer and answer.style,
            "marker": answer and answer.marker and answer.marker.value,
            "stop": [stop.text.value for stop in tools.all(ast.Stop)],
            "reply_tokens": length and length.amount.value,
            "effort": effort and effort.level.value,
        }
        return {name: value for name, value in style.items() if value}

    def methods(self) -> list[py.Statement]:
        uses, decoys = self.tools.all(ast.Use), self.tools.all(ast.Decoy)
        return [
            *self._single("system", self.prompt.one(ast.System)),
            *self._every("rules", "rules", self.prompt.all(ast.Rule)),
            *self._every("examples", "examples", self.prompt.all(ast.Example)),
            *self._single("user", self.prompt.one(ast.User)),
            *self._texts("descriptions", {use.tool.value: d.text for use in uses for d in use.body.all(ast.Describe)}),
            *self._texts("decoys", {decoy.tool.value: decoy.text for decoy in decoys}),
            *self._single("prefill", self.tools.one(ast.Prefill)),
            *self._first("deny", self.tools.all(ast.Deny)),
            *self._first("show", self.observation.all(ast.Show)),
            *self._every("append", "hints", self.observation.all(ast.Append)),
            *self._first("unparsed", self.observation.all(ast.Unparsed)),
            *self._single("elide", self.context.one(ast.Elide)),
            *self._first("summarize", self.context.all(ast.Summarize)),
            *self._remember(self.context.all(ast.Remember)),
            *self._every("pins", "notes", self.context.all(ast.Pin)),
        ]

    def requirements(self) -> list[py.Statement]:
        methods = []
        for scope in ("call", "request", "episode"):
            names = {} if scope == "episode" else {scope: scope}
            expressions = Expressions(names, in_call=scope == "call")
            body: list[py.Statement] = []
            for require in (require for require in self.top.all(ast.Require) if require.scope == scope):
                test = py.when(expressions.broken(require.condition), [py.returns(require.name.value)])
                body += py.commented(test, require.comments)
            if body:
                methods.append(
                    _method(f"each_{scope}", "str | None", [*body, py.returns(None)], dict.fromkeys(names, "Record"))
                )
        return methods

    def _single(self, name: str, clause: ast.System | ast.User | ast.Prefill | ast.Elide | None) -> list[py.Statement]:
        if clause is None:
            return []
        notes = [self.fired(clause)] if isinstance(clause, ast.Elide) else []
        return [_method(name, "str", py.commented([*notes, py.returns(_ANYWHERE.text(clause.text))], clause.comments))]

    def _texts(self, name: str, texts: Mapping[str, ast.Text]) -> list[py.Statement]:
        body = [py.returns({tool: _ANYWHERE.text(text) for tool, text in texts.items()})]
        return [_method(name, "dict[str, str]", body)] if texts else []

    def _first(self, name: str, clauses: Sequence[ast.Guarded]) -> list[py.Statement]:
        """A method that gives the text of the first clause that applies."""
        body: list[py.Statement] = []
        for clause in clauses:
            body += self._guarded(clause, py.returns(_content(clause)))
            if clause.when is None:
                break
        else:
            body.append(py.returns(None))
        return [_method(name, "str | None", body, _parameters(clauses[0]))] if clauses else []

    def _every(self, name: str, variable: str, clauses: Sequence[ast.Guarded]) -> list[py.Statement]:
        """A method that gives what every clause that applies holds."""
        if not clauses:
            return []
        gives = "list[Example]" if isinstance(clauses[0], ast.Example) else "list[str]"
        # A clause with a comment starts a statement, so that the comment stays beside it.
        fixed = list(takewhile(lambda c: _is_fixed(c) and (c is clauses[0] or not c.comments), clauses))
        start, comments = py.literal([_content(clause) for clause in fixed]), fixed[0].comments if fixed else ()
        if len(fixed) == len(clauses):
            return [_method(name, gives, py.commented([py.returns(start)], comments))]
        annotation = cst.Annotation(cst.parse_expression(gives))
        body = py.commented([py.line(cst.AnnAssign(cst.Name(variable), annotation, start))], comments)
        for clause in clauses[len(fixed) :]:
            body += self._guarded(clause, py.line(py.call(f"{variable}.append", _content(clause))))
        return [_method(name, gives, [*body, py.returns(py.name(variable))], _parameters(clauses[0]))]

    def _remember(self, clauses: Sequence[ast.Remember]) -> list[py.Statement]:
        body: list[py.Statement] = []
        for clause in clauses:
            place = member(py.name("self.memory"), clause.name.value)
            body += self._guarded(clause, py.assign(place, _IN_CALL.value(clause.value)))
        return [_method("remember", "None", body)] if clauses else []

    def _guarded(self, clause: ast.Guarded | ast.Remember, effect: py.Statement) -> list[py.Statement]:
        in_call = isinstance(clause, ast.Deny | ast.Show | ast.Append | ast.Remember)
        test = (_IN_CALL if in_call else _ANYWHERE).condition(clause.when) if clause.when else None
        notes = [] if _is_fixed(clause) else [self.fired(clause)]
        return py.commented(py.when(test, [*notes, effect]), clause.comments)


def _is_fixed(clause: ast.Guarded | ast.Remember) -> bool:
    """Whether a clause is in every prompt, so that there is nothing to note."""
    return clause.when is None and isinstance(clause, ast.Rule | ast.Example)


def _parameters(clause: ast.Guarded) -> dict[str, str]:
    return {"clipped": "Record"} if isinstance(clause, ast.Show | ast.Append) else {}


def _method(
    name: str, gives: str, body: list[py.Statement], parameters: Mapping[str, str] | None = None
) -> py.Statement:
    yields = any(py.contains(statement, cst.Yield) for statement in body)
    return py.function(name, {"self": None, **(parameters or {})}, f"Steps[{gives}]" if yields else gives, body)


def _content(clause: ast.Guarded) -> py.Expr:
    if not isinstance(clause, ast.Example):
        return (_CLIPPED if _parameters(clause) else _ANYWHERE).text(clause.text)
    steps, parts = [], {}
    for step, after in zip(clause.body.items, [*clause.body.items[1:], None], strict=True):
        if isinstance(step, ast.Call):
            result = {"result": _ANYWHERE.text(after.text)} if isinstance(after, ast.ExampleResult) else {}
            args = {arg.name.value: _ANYWHERE.value(arg.value) for arg in step.args}
            steps.append(py.call("ShownCall", step.tool.value, args, **result))
        elif isinstance(step, ast.Think):
            steps.append(_ANYWHERE.text(step.text))
        elif isinstance(step, ast.ExampleAnswer):
            parts["answer"] = _ANYWHERE.text(step.text)
    return py.call("Example", _ANYWHERE.text(clause.text), *([steps] if steps else []), **parts)
