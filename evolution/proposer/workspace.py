"""The folder that a coding agent works in. All that it says of tasks comes from training tasks."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath

from harnessdsl.evolution.evidence import Evidence
from harnessdsl.evolution.proposer.briefing import GOAL, RULES, joined, situation
from harnessdsl.evolution.proposer.history import SearchHistory, outcome
from harnessdsl.evolution.proposer.traces import first_request, trace_lines
from harnessdsl.evolution.validator import Validator
from harnessdsl.language import ast
from harnessdsl.language.banks import data_paths, with_data_paths
from harnessdsl.language.parser import parse
from harnessdsl.language.reference import reference
from harnessdsl.models.agent import CHILD
from harnessdsl.runs.database import digest
from harnessdsl.runtime.banks import Bank
from harnessdsl.runtime.episode import Episode
from harnessdsl.runtime.hiding import Hiding
from harnessdsl.runtime.vocabulary import Task

INSTRUCTIONS = "INSTRUCTIONS.md"
_FOLDER = f"""\
Work in this folder. Edit {CHILD} in place: what it holds when you exit is the child, which is then scored on tasks \
that you cannot see. Run `harnessdsl check {CHILD}` until it passes. You cannot run the agent itself. End your output \
with one line that names the cause which you repaired.

- LANGUAGE.md is the whole language. Read it first.
- traces/failed/ and traces/solved/ hold the training episodes of {CHILD} as it stands.
- candidates/ holds every earlier harness, each under a comment with its scores, and the traces of your own.
- A task's trace has the same file name under every harness."""
_SETTINGS = 'env = "harnessdsl.environments.declared:Declared"\ntasks = "signature.json"\n'


@dataclass(frozen=True)
class Workspace:
    instructions: str
    files: dict[str, str]
    origins: dict[str, str]
    """The search's name for each bank, schema or delegate that has another in the folder."""

    @classmethod
    def of(cls, evidence: Evidence, history: SearchHistory, validator: Validator, hiding: Hiding) -> "Workspace":
        parent = validator.base.with_harness(evidence.parent.harness)
        files = parent.sources(CHILD)
        names = dict(zip(_paths(parent.harness), _paths(parse(files[CHILD])), strict=True))
        data: dict[str, Bank | str] = {**parent.schemas, **parent.banks}
        for number, (path, content) in enumerate(data.items()):
            name = names.setdefault(path, path if PurePosixPath(path).name == path else f"data-{number}.jsonl")
            files[name] = content if isinstance(content, str) else Bank(hiding.rows(content, Task("", ""))).text

        instructions = "\n\n".join([GOAL, _FOLDER, RULES, joined(situation(evidence, history, validator))])
        for path, name in names.items():
            instructions = instructions.replace(f'"{path}"', f'"{name}"')
        signature = replace(evidence.signature, functions=None)
        counts = {name: [each.start, each.stop] for name, each in (evidence.signature.functions or {}).items()}
        files |= {
            INSTRUCTIONS: instructions,
            "LANGUAGE.md": reference(),
            "harnessdsl.toml": _SETTINGS,
            "signature.json": json.dumps(asdict(signature) | {"functions": counts}, indent=1),
        }
        files |= _traces("traces", evidence.episodes, parent.harness)
        for each in history.candidates:
            name = f"candidates/{each.number:02}-{re.sub(r'[^a-z]+', '-', each.operator)}"
            files[f"{name}.harness"] = f"# {outcome(each)}\n{each.program.source}"
            if each.is_proposed:
                files |= _traces(name, history.episodes(each), each.program.harness)
        return cls(instructions, files, {name: path for path, name in names.items()})

    def restored(self, harness: ast.Harness) -> ast.Harness:
        """The agent's harness, with the search's own names for its files."""

        def restore(node: ast.Node) -> ast.Node:
            if isinstance(node, ast.Delegate):
                return node.but(path=node.path.but(value=self.origins.get(node.path.value, node.path.value)))
            return node

        return with_data_paths(ast.rewrite(harness, restore), self.origins)


def _traces(folder: str, episodes: Sequence[Episode], harness: ast.Harness) -> dict[str, str]:
    """An id may give the answer away or be no file's name, so a digest stands for it."""
    files = {}
    for episode in episodes:
        name = f"{'solved' if episode.success else 'failed'}/{digest(episode.task_id)[:8]}-{episode.sample}.md"
        sections = {"First request": first_request(episode), "Episode": "\n".join(trace_lines(episode, harness))}
        files[f"{folder}/{name}"] = joined(sections)
    return files


def _paths(harness: ast.Harness) -> list[str]:
    delegates = [delegate.path.value for delegate in ast.find(harness, ast.Delegate)]
    return [*delegates, *(path.value for _, path in data_paths(harness))]
