"""Calling a suite's grader, and reading what it returns."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from decimal import Decimal
from numbers import Real
from typing import Any

import pydantic

from harnessdsl.environments import graders
from harnessdsl.environments.function_tools import adapter
from harnessdsl.environments.tool_results import as_data, as_text
from harnessdsl.environments.user_code import MISSING, Runner, UserCodeError, UserFunction
from harnessdsl.errors import InputError
from harnessdsl.runtime.vocabulary import Grade, Value

_NAMES = ("task", "answer", "state", "events", "ask")


class Grader:
    def __init__(self, function: Callable[..., Any], threshold: float = 1.0) -> None:
        if any(function is getattr(graders, name) for name in graders.__all__):
            function = function()
        if not isinstance(threshold, int | float) or not math.isfinite(threshold):
            raise InputError(f"the threshold {threshold!r} is not a number")
        self.source = UserFunction(function, _NAMES)
        self.source.refuse_other_parameters("grader", _NAMES)
        self.threshold = threshold
        self.needs_answer: bool = getattr(function, "needs_answer", False)
        answer = self.source.signature.parameters.get("answer")
        takes_text = answer is None or self.source.resolve(answer.annotation) in (MISSING, str)
        self._type = None if answer is None or takes_text else adapter(self.source, answer)

    async def grade(self, answer: Value, runner: Runner, supplies: Mapping[str, Any], timeout: float) -> Grade:
        try:
            answer = self._coerced(answer)
        except pydantic.ValidationError as error:
            return Grade(0.0, False, f"The answer has the wrong form: {error.errors()[0]['msg']}")
        call = self.source.bind({}, {**supplies, "answer": answer})
        # A model call has its own deadline, and may wait long for a retry.
        value = await runner.run(self.source, call, None if "ask" in self.source.supplied else timeout)
        score, feedback = value if isinstance(value, tuple) and len(value) == 2 else (value, "")
        if isinstance(value, Grade):
            score, feedback = value.reward, value.feedback
        if getattr(score, "shape", None) == ():
            score = score.item()
        if not isinstance(score, Real | Decimal) or not math.isfinite(score):
            wanted = "a bool, a finite number, (number, feedback) or a Grade"
            raise UserCodeError(f"the grader returned {repr(value)[:100]}, not {wanted}", self.source.place())
        if isinstance(value, Grade):
            success = bool(value.success)
        else:
            success = score if isinstance(score, bool) else float(score) >= self.threshold
        return Grade(float(score), success, as_text(as_data(feedback)))

    def _coerced(self, answer: Value) -> Any:
        if self._type is None:
            return as_text(answer).encode(errors="replace").decode()
        with suppress(pydantic.ValidationError):
            return self._type.validate_python(answer)
        # Text may be the JSON of what is wanted, and a number may be wanted as text.
        if isinstance(answer, str):
            return self._type.validate_json(answer)
        return self._type.validate_python(as_text(answer))
