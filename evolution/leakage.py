"""Finds the answers of held-out tasks in a child. A proposer that is a program may have read the task file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TypeAlias

from harnessdsl.language import ast
from harnessdsl.runs.quoting import as_words
from harnessdsl.runtime.near_copies import reference_answer
from harnessdsl.runtime.values import as_text
from harnessdsl.runtime.vocabulary import Task

Phrase: TypeAlias = tuple[str, ...]

_LONGEST_KEY = 3
_WORDS_OF_A_QUESTION = 200
_REACH = 6
"""How many words may part a question's key from its answer."""
_BY_CHANCE = 2
"""So many answers that training does not explain may stand in an honest harness."""
_PAIRS_BY_CHANCE = 4
_TOO_LONG_FOR_CHANCE = 40
_COMMON = 3
"""An answer of so few characters, such as a small number, counts only beside its question's key."""


class AnswerKey:
    def __init__(
        self, held_out: Sequence[Task], train: Sequence[Task], banked: Sequence[Task], base: ast.Harness
    ) -> None:
        """A proposer reads traces of the `train` tasks, and may learn the labels of the `banked` ones."""
        answered = [(task, _phrase(as_text(reference_answer(task)))) for task in held_out]
        self._held_out = [(task, answer) for task, answer in answered if answer]
        self._train = train
        self._banked = banked
        self._base = base

    def is_in(self, harness: ast.Harness) -> bool:
        """Whether it holds answers that no training task explains, or common ones beside what marks their questions."""
        words = _literals(harness)
        places = defaultdict(list)
        for place, word in enumerate(words):
            places[word].append(place)

        def find(phrase: Phrase) -> list[int]:
            return [at for at in places.get(phrase[0], ()) if words[at : at + len(phrase)] == phrase]

        answers, pairs = set(), 0
        for task, answer in self._held_out:
            if found := find(answer):
                answers.add(answer)
                spans = ((key, at) for key in self._keys[task.id] for at in find(key))
                near = {
                    key for key, at in spans for own in found if -len(answer) - _REACH < own - at < len(key) + _REACH
                }
                pairs += any(map(self._is_new, near))
        new = [" ".join(answer) for answer in answers if len("".join(answer)) > _COMMON and self._is_new(answer)]
        return len(new) > _BY_CHANCE or pairs > _PAIRS_BY_CHANCE or any(len(one) > _TOO_LONG_FOR_CHANCE for one in new)

    @cached_property
    def _keys(self) -> dict[str, list[Phrase]]:
        """For each task, the short phrases that no other held-out task has."""
        own = {task.id: dict.fromkeys(_short_phrases(task)) for task, _ in self._held_out}
        owners = defaultdict(list)
        for task_id, phrases in own.items():
            for phrase in phrases:
                owners[phrase].append(task_id)
        return {key: [phrase for phrase in phrases if len(owners[phrase]) == 1] for key, phrases in own.items()}

    @cached_property
    def _known(self) -> str:
        """What an honest proposer could have read, each distinct text once."""
        values = [value for task in self._train for value in (task.text, task.reference, *task.fields.values())]
        values += [task.reference for task in self._banked]
        phrases = [_literals(self._base), *map(_phrase, dict.fromkeys(map(as_text, values)))]
        return "|".join(f" {' '.join(each)} " for phrase in phrases for each in (phrase, _numbers(phrase)))

    def _is_new(self, phrase: Phrase) -> bool:
        return f" {' '.join(phrase)} " not in self._known


def _short_phrases(task: Task) -> Iterator[Phrase]:
    """Of its question, and of the question's numbers alone."""
    words = _phrase(task.text)[-_WORDS_OF_A_QUESTION:]
    for each in (words, _numbers(words)):
        for size in range(1, _LONGEST_KEY + 1):
            yield from (each[start : start + size] for start in range(len(each) - size + 1))


def _literals(harness: ast.Harness) -> Phrase:
    texts: list[str] = []
    for node in ast.walk(harness):
        if isinstance(node, ast.Text):
            texts += [part for part in node.parts if isinstance(part, str)]
        elif isinstance(node, ast.Number | ast.Word):
            texts.append(as_text(node.value))
    return _phrase(" ".join(texts))


def _phrase(text: str) -> Phrase:
    return tuple(word for word in as_words(text).split() if re.match(r"\w", word))


def _numbers(words: Phrase) -> Phrase:
    return tuple(filter(str.isdigit, words))
