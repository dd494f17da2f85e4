"""The mutations that need no model."""

from harnessdsl.evolution.operators import context, examples, observation, prompt, tools, workflow
from harnessdsl.evolution.operators.base import Operator

OPERATORS = [
    value
    for module in (prompt, examples, tools, observation, context, workflow)
    for value in vars(module).values()
    if isinstance(value, Operator)
]
