"""Breaks the long lines of generated code, one argument or item a line."""

from collections.abc import Sequence
from typing import Any

import libcst as cst

_WIDTH = 120
_STEP = 4
_EMPTY = cst.Module([])
_TIGHT = cst.SimpleWhitespace("")


class Wrapper(cst.CSTTransformer):
    def __init__(self) -> None:
        super().__init__()
        self.indent = 0

    def visit_IndentedBlock(self, node: cst.IndentedBlock) -> None:
        self.indent += _STEP

    def leave_IndentedBlock(self, original_node: cst.IndentedBlock, updated_node: cst.IndentedBlock) -> cst.BaseSuite:
        self.indent -= _STEP
        return updated_node

    def visit_SimpleStatementLine(self, node: cst.SimpleStatementLine) -> bool:
        return False

    def leave_SimpleStatementLine(self, original_node: Any, updated_node: Any) -> Any:
        (statement,) = updated_node.body
        return updated_node.with_changes(body=[_wrap(statement, _WIDTH - self.indent, 0, 0)])


def _width(node: cst.CSTNode) -> int:
    return len(_EMPTY.code_for_node(node))


def _line_break(offset: int) -> cst.ParenthesizedWhitespace:
    return cst.ParenthesizedWhitespace(indent=True, last_line=cst.SimpleWhitespace(" " * offset))


def _wrap(node: Any, room: int, offset: int, before: int) -> Any:
    """`node`, which starts `before` columns into a line that is `offset` deeper than its statement."""
    if offset + before + _width(node) < room or offset > room // 2:
        return node

    def spread(elements: Sequence[Any]) -> list[Any]:
        ends = [*[offset + _STEP] * (len(elements) - 1), offset]
        return [
            _wrap(element, room, offset + _STEP, 0).with_changes(comma=cst.Comma(whitespace_after=_line_break(end)))
            for element, end in zip(elements, ends, strict=True)
        ]

    inside = _line_break(offset + _STEP)
    match node:
        case cst.Call(args=[_, *_]):
            return node.with_changes(whitespace_before_args=inside, args=spread(node.args))
        case cst.List(elements=[_, *_]):
            return node.with_changes(lbracket=cst.LeftSquareBracket(inside), elements=spread(node.elements))
        case cst.Dict(elements=[_, *_]):
            return node.with_changes(lbrace=cst.LeftCurlyBrace(inside), elements=spread(node.elements))
        case cst.ImportFrom(names=[*names]):
            return node.with_changes(lpar=cst.LeftParen(inside), names=spread(names), rpar=cst.RightParen(_TIGHT))
    for field in ("value", "item"):
        if isinstance(child := getattr(node, field, None), cst.CSTNode):
            return node.with_changes(**{field: _wrap(child, room, offset, before + _width(node) - _width(child))})
    return node
