"""Names for the clauses and branches that an executor notes as they fire, such as `deny 2`."""

from collections import Counter
from collections.abc import Iterator

from harnessdsl.language import ast


def labelled(harness: ast.Harness, file: str = "") -> Iterator[tuple[str, ast.Item]]:
    """Each clause or branch that may or may not apply, with its label. A delegate's labels start with its `file`."""
    seen: Counter[str] = Counter()
    for kind in ast.KINDS:
        noted = (ast.If, ast.Option) if kind == "workflow" else (ast.Guarded, ast.Remember, ast.Elide)
        for item in ast.find(harness.block(kind), ast.Item):
            if isinstance(item, noted):
                seen[item.keyword] += 1
                if not (isinstance(item, ast.Rule | ast.Example) and item.when is None):
                    yield f"{file}: {item.keyword} {seen[item.keyword]}".removeprefix(": "), item
