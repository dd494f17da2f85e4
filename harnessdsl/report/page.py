"""The page. Every text passes through `visible`, and then through Jinja's escaping or the script's text nodes."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harnessdsl.printable import brief, percent
from harnessdsl.report.advice import next_step
from harnessdsl.report.archive import Archive, visible
from harnessdsl.report.diffs import Diff
from harnessdsl.report.directions import directions
from harnessdsl.report.family import credits, family
from harnessdsl.report.grid import grid
from harnessdsl.report.maturity import maturities
from harnessdsl.report.robustness import DesignRun
from harnessdsl.report.run import Run
from harnessdsl.report.summary import Summary
from harnessdsl.report.training import TrainingRun


def render(run: Run) -> str:
    archive, test = Archive(run), run.verdict()
    changed = (run.outcome or run.command == "compare" or run.trains) and run.base and run.winner
    page = _environment().get_template("page.html")
    return page.render(
        run=run,
        test=test,
        archive=archive,
        link=partial(_link, archive.tasks),
        summary=Summary.of(run),
        next_step=next_step(run, test),
        family=list(family(run)),
        change=Diff.of(run.base.source, changed.source) if run.base and changed else None,
        **(_training(run) if isinstance(run, TrainingRun) else _harnesses(run)),
        **(_charts(run, test) if run.outcome or type(run) is not Run else {}),
    ).lstrip()


def _harnesses(run: Run) -> dict[str, Any]:
    return {"credits": credits(run), "grid": grid(run), "directions": directions(run), "maturities": maturities(run)}


def _training(run: TrainingRun) -> dict[str, Any]:
    return {"rescues": run.rescues(), "census": run.census()}


def _charts(run: Run, test: Mapping[str, Any] | None) -> dict[str, Any]:
    from harnessdsl.report import charts  # matplotlib is slow to load, and a plain run has no chart.

    if isinstance(run, TrainingRun) and run.updates:
        return {"learning_chart": charts.learning_chart(run, test), "groups_chart": charts.groups_chart(run)}
    if isinstance(run, DesignRun) and run.effects:
        return {"effects_chart": charts.effects_chart(run.effects)}
    if run.outcome and (front := charts.front(run)):
        progress = charts.progress_chart(run, test)
        return {"progress_chart": progress, "front_chart": charts.front_chart(run), "front": front}
    return {}


def _link(numbers: Mapping[str, int], of: str, task: str = "", tasks: Iterable[str] = (), **filters: Any) -> str:
    """The address of a list of episodes, or with `task` of one. `viewer.js` reads it."""
    filters["tasks"] = ".".join(str(numbers[id]) for id in tasks if id in numbers) or None
    filters["task"] = numbers.get(task)
    return "#episodes?" + urlencode({"of": of} | {name: value for name, value in filters.items() if value is not None})


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harnessdsl.report"),
        autoescape=True,
        finalize=lambda value: visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "percent": lambda share: percent(share).replace(".0%", "%"),
        "points": lambda gain: f"{100 * gain:+z.1f}".replace("-", "\N{MINUS SIGN}"),
        "change": lambda size, places=0: f"{size:+z,.{places}f}".replace("-", "\N{MINUS SIGN}"),
        "figure": lambda number: f"{number:z,.3f}".rstrip("0").rstrip("."),
        "number": lambda number: f"{number:,.0f}",
        "of": lambda number, noun, plural="": f"{number:,} {noun if number == 1 else plural or noun + 's'}",
        "brief": brief,
    }
    for name, file in ("style", "style.css"), ("script", "viewer.js"):
        text = (files("harnessdsl.report") / "templates" / file).read_text(encoding="utf-8")
        environment.globals |= {name: Markup(text), f"{name}_hash": b64encode(sha256(text.encode()).digest()).decode()}
    return environment
