"""What an operator is."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import TypeAlias

from harnessdsl.evolution.diagnosis import Cause
from harnessdsl.evolution.evidence import Evidence
from harnessdsl.language import ast

Change: TypeAlias = Callable[[ast.Block, Evidence, Random], ast.Block]
"""Gives the block changed, or as it was where the change does not apply."""


@dataclass(frozen=True)
class Operator:
    """One way to change one block. It knows no task: all that is specific comes from the evidence."""

    name: str
    kind: ast.Kind
    change: Change
    repairs: tuple[Cause, ...]
    weight: float = 1.0
    """How often it is tried, beside others that repair as many failures."""


def operator(kind: ast.Kind, *repairs: Cause, weight: float = 1.0) -> Callable[[Change], Operator]:
    """Makes a function an operator. With no causes named, it may repair any."""
    return lambda change: Operator(change.__name__.replace("_", " "), kind, change, repairs or tuple(Cause), weight)
