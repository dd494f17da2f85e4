"""The banks that a search may give its children. All their rows come from training tasks."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import accumulate
from typing import NoReturn

from harnessdsl.errors import HarnessError
from harnessdsl.evolution.schemas import infer_schema
from harnessdsl.evolution.solved import Solved
from harnessdsl.functions import nearest
from harnessdsl.language import ast
from harnessdsl.language.banks import bank_of
from harnessdsl.language.program import Program
from harnessdsl.limits import MAX_BANK_BYTES, MAX_BANK_ROWS
from harnessdsl.runs.database import digest
from harnessdsl.runs.store import Store
from harnessdsl.runtime.driver import Driver
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.history import clip
from harnessdsl.runtime.references import alternatives
from harnessdsl.runtime.splits import in_sampling_order
from harnessdsl.runtime.vocabulary import Ask, Event, Result, RunTool, Solution, Task, Value

_FILES = "search files"
_CHECKED = 8
"""So many references are graded, to learn whether the environment accepts them as solutions."""
_MOST_PLAYED = 1000
_LONGEST_RESULT = 300
_LONGEST_LESSON = 400
_MOST_BYTES = MAX_BANK_BYTES // 4
"""Of the tasks alone. Their steps take more."""
_RESERVED = ("id", "question", "answer", "group", "split", "messages", "steps")
_GROWTH = 1.25
"""A bank is made anew only once it has grown this much."""


def with_search_files(program: Program, store: Store, keys: Sequence[str] | None = None) -> Program:
    """The program with the banks and schemas that searches have made in this store: those with `keys`, or all."""
    for key in (store.recall(_FILES) or ()) if keys is None else keys:
        program, _ = _with_file(program, key, json.loads(store.recall(f"file {key}")))
    return program


def _with_file(program: Program, key: str, content: Value) -> tuple[Program, str]:
    """Also the file's path, which is named for its contents."""
    stem = key.split()[0]
    if isinstance(content, list):
        bank = bank_of([Task(**row) for row in content])
        path = f"{stem}-{bank.digest[:8]}.jsonl"
        return program.with_bank(path, bank), path
    path = f"{stem}-{sha256(json.dumps(content).encode()).hexdigest()[:8]}.json"
    return program.with_schema(path, content), path


class Solutions:
    """A task's solution is its reference where the environment can play that, and otherwise a successful episode."""

    def __init__(self, base: Program, tasks: Sequence[Task], withheld: set[str], driver: Driver, store: Store) -> None:
        """`tasks` are all the training tasks, or none if examples are turned off. No row has a `withheld` field."""
        usable = [task for task in tasks if task.text.strip() and not task.messages and not driver.signature.has_user]
        self._left_out = {*withheld, *_shared_fields(usable)}
        self._tasks = {task.id: task for task in self._within_limits(in_sampling_order(usable))}
        self._files = base
        self._driver = driver
        self._store = store
        tools = base.harness.block("tools").body
        self._hidden = {hide.tool.value for hide in tools.all(ast.Hide) if not hide.when}
        answer = tools.one(ast.Answer)
        self._answers = not (answer and answer.style == "none")
        self._answer_tool = answer.marker.value if answer and answer.style == "tool" and answer.marker else None
        self._references: dict[str, Task] = {}
        self._episodes: dict[str, Task] = {}
        self._lessons: dict[str, Task] = {}
        self._solved: Solved | None = None
        self._lessons_bank: tuple[str | None, int] = (None, 0)

    def __contains__(self, task_id: str) -> bool:
        return task_id in self._references or task_id in self._episodes

    @property
    def needs_episodes(self) -> bool:
        return bool(self._tasks) and not self._references

    async def read_references(self) -> None:
        found = [(t, solution) for t in self._tasks.values() if (solution := self._driver.environment.solution(t))]
        live = self._driver.live_tools
        found = [(task, solution) for task, solution in found if not live & {call.name for call in solution.calls}]
        if 2 * sum([await self._play(*pair) is None for pair in found[:_CHECKED]]) > len(found[:_CHECKED]):
            return
        for place, (task, solution) in enumerate(found):
            if len(solution.calls) <= (0 if self._answers else 1):  # No result will be shown.
                row = self._row(task, [(call, Result("")) for call in solution.calls], solution.answer)
            elif place < _MOST_PLAYED and (calls := await self._play(task, solution)) is not None:
                row = self._row(task, calls, solution.answer)
            else:
                row = None
            self._references |= {task.id: row} if row else {}

    def learn(self, episodes: Iterable[Episode]) -> None:
        """Keeps the first solution of each task, and the first feedback on its failure."""
        for episode in episodes:
            task = self._tasks.get(episode.task_id)
            if task is None or episode.grade is None:
                continue
            if not episode.success and episode.grade.feedback:
                lesson = " → ".join(clip(text, _LONGEST_LESSON, "ends") for text in (task.text, episode.grade.feedback))
                self._lessons.setdefault(task.id, Task(task.id, task.text, reference=lesson, group=task.group))
            elif episode.success and task.id not in self:
                row = self._row(task, episode.tool_calls, episode.submitted)
                self._episodes |= {task.id: row} if row else {}

    def solved(self) -> Solved | None:
        rows = self._references | self._episodes
        if rows and len(rows) >= _GROWTH * len(self._solved.tasks if self._solved else ()):
            path, tasks = self._add_bank("solved", [rows[key] for key in self._tasks if key in rows])
            bank = self._files.banks[path]
            by_id = {row["id"]: task for row, task in zip(bank.rows, tasks, strict=True)}

            def neighbours(row: Task, count: int) -> list[Task]:
                visible = self._driver.hiding.rows(bank, self._tasks[row.id])
                return [by_id[each["id"]] for each in nearest(visible, row.text, count)]

            self._solved = Solved(path, tasks, neighbours, self._add_schema(path, tasks))
        return self._solved

    def lessons(self) -> str | None:
        """Feedback adds nothing where the references are solutions."""
        path, size = self._lessons_bank
        if self._lessons and self.needs_episodes and len(self._lessons) >= _GROWTH * size:
            path, _ = self._add_bank("lessons", list(self._lessons.values()))
            self._lessons_bank = (path, len(self._lessons))
        return path

    def attach(self, program: Program) -> Program:
        """The program with the files that have been made so far."""
        files = self._files
        return replace(program, banks={**program.banks, **files.banks}, schemas={**program.schemas, **files.schemas})

    async def _play(self, task: Task, solution: Solution) -> list[tuple[RunTool, Result]] | None:
        """Its calls with their results; None if it fails. One that only a judge can grade is trusted."""
        calls = []
        try:
            async with (self._driver.elsewhere or self._driver.environment.open)(task, _no_model) as world:
                for call in solution.calls:
                    calls.append((call, await world.call(call.name, dict(call.args))))
                answer = await world.final_answer(solution.answer if self._answers else None)
                grade = await world.grade(answer, [Event(call, result) for call, result in calls])
        except _NeedsModel:
            return calls
        except Exception:  # The user's tools and grader, which get their own error in an episode.
            return None
        return calls if grade.success else None

    def _row(self, task: Task, calls: Sequence[tuple[RunTool, Result]], answer: Value) -> Task | None:
        """The solution without its missteps, or the calls that would hide its example. None if nothing is left."""
        steps: list[dict[str, Value]] = []
        for call, result in calls:
            step = {"call": call.name, "args": dict(call.args), "result": clip(result.text, _LONGEST_RESULT, "head")}
            if call.name == self._answer_tool:
                answer = next(iter(call.args.values())) if len(call.args) == 1 else dict(call.args)
            elif result.ok and call.name not in self._hidden and step not in steps:
                steps.append(step)
        if not self._answers:
            answer = None
            for step in steps[-1:]:
                del step["result"]
        if answer is None and not steps:
            return None
        fields = self._fields(task) | ({"steps": steps} if steps else {})
        return Task(task.id, task.text, fields, reference=alternatives(answer)[0], group=task.group)

    def _fields(self, task: Task) -> dict[str, Value]:
        """A task file tells no names apart by their case, and keeps some for itself."""
        fields = {name.lower(): value for name, value in task.fields.items() if name not in self._left_out}
        return {name: value for name, value in fields.items() if name.isidentifier() and name not in _RESERVED}

    def _within_limits(self, tasks: Sequence[Task]) -> Sequence[Task]:
        sizes = accumulate(len(json.dumps([t.text, self._fields(t), t.reference], default=str)) for t in tasks)
        return [task for task, size in zip(tasks[:MAX_BANK_ROWS], sizes, strict=False) if size <= _MOST_BYTES]

    def _add_bank(self, stem: str, tasks: Sequence[Task]) -> tuple[str, list[Task]]:
        rows = [
            {name: getattr(task, name) for name in ("id", "text", "fields", "reference", "group")} for task in tasks
        ]
        path, rows = self._add_file(f"{stem} {digest([task.id for task in tasks])}", rows)
        return path, [Task(**row) for row in rows]

    def _add_schema(self, bank: str, tasks: Sequence[Task]) -> str | None:
        answers = [task.reference for task in tasks]
        if self._answer_tool or not all(isinstance(answer, dict | list) for answer in answers):
            return None
        return self._add_file(f"answer {bank}", infer_schema(answers))[0]

    def _add_file(self, key: str, content: Value) -> tuple[str, Value]:
        """A resumed search gets the file as it first was. It is stored as text, to keep the order of its keys."""
        content = json.loads(self._store.decide(f"file {key}", lambda: json.dumps(content)))
        self._store.record(_FILES, list(dict.fromkeys([*(self._store.recall(_FILES) or ()), key])))
        self._files, path = _with_file(self._files, key, content)
        return path, content


def _shared_fields(tasks: Sequence[Task]) -> set[str]:
    """Those that are the same in every task, such as one schema. An example takes these from the task at hand."""
    if not tasks or any(task.group for task in tasks):
        return set()
    return {name for name, value in tasks[0].fields.items() if all(task.fields.get(name) == value for task in tasks)}


class _NeedsModel(HarnessError):
    pass


async def _no_model(ask: Ask) -> NoReturn:
    raise _NeedsModel("references are graded without a model")
