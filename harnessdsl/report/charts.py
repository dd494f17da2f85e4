"""The charts, as SVG whose colours follow the page's. They hold no user's text but the names of blocks."""

import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from harnessdsl.designs.effects import Effect
from harnessdsl.evolution.outcome import Member
from harnessdsl.printable import brief, percent
from harnessdsl.report.run import Run, thinned
from harnessdsl.report.training import TrainingRun

MOST_POINTS = 300
_MOST_BARS = 50
_VARIABLES = ("ink", "muted", "line", "accent", "card")
INK, MUTED, LINE, ACCENT, CARD = _STAND_INS = tuple(f"#01020{number}" for number in range(len(_VARIABLES)))
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "grid.color": LINE,
}


def progress_chart(run: Run, test: Mapping[str, Any] | None) -> Markup:
    """Against calls, or against the candidates' numbers where a run did not record its calls."""
    assert run.outcome
    history, members = run.outcome.history, list(run.members.values())

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 1 + bool(test), sharey=True, width_ratios=[2.8, 1][: 1 + bool(test)], squeeze=False)
        axes, validated = panels[0, 0], _validated(run)
        place = attrgetter("calls" if history else "number")
        points = [(place(member), member.validation) for member in validated]
        line = [(step.calls, step.validation) for step in history] or _records(points)
        end = max([*map(place, members), *(x for x, _ in line), 1])
        _dots(axes, points)
        if line:
            axes.step(*zip(*line, (end, line[-1][1]), strict=True), where="post", color=ACCENT, linewidth=2)
        for member in _ends(run):
            _mark(axes, run, member, place(member))
        axes.set_xlim(-0.04 * end, 1.06 * end)
        _dress(axes, "model calls paid for" if history else "candidates, in order")
        axes.set_title("validation: the score that chose", fontsize=10, loc="left")
        if test:
            winner = {} if run.pool[0] is run.base else {"folds" if run.folds else "winner": test["best"]}
            _sealed(panels[0, 1], {"base": test["base"], **winner})

    return _svg(draw, "Validation success as the search went on, and apart from it the sealed test")


def front_chart(run: Run) -> Markup:
    measure = "tokens an episode" if run.members[0].money is None else "money an episode"

    def draw(figure: Figure) -> None:
        axes, best = figure.subplots(), front(run)
        points = [(member.cost, member.validation) for member in _validated(run)]
        _dots(axes, points)
        steps = [(member.cost, member.validation) for member in best]
        axes.step(*zip(*steps, strict=True), "o-", where="post", color=ACCENT, linewidth=2, markersize=5)
        for member in _ends(run):
            _mark(axes, run, member, member.cost)
        most = max(cost for cost, _ in points) or 1
        axes.set_xlim(-0.04 * most, 1.12 * most)
        _dress(axes, measure)
        axes.set_title("validation", fontsize=10, loc="left")

    return _svg(draw, f"Validation success against {measure}, with the front")


def learning_chart(run: TrainingRun, test: Mapping[str, Any] | None) -> Markup:
    """A training episode stands at the updates that its weights had had."""

    def draw(figure: Figure) -> None:
        panels = figure.subplots(1, 1 + bool(test), sharey=True, width_ratios=[2.8, 1][: 1 + bool(test)], squeeze=False)
        axes, end = panels[0, 0], run.updates[-1].update
        if points := [(record.update - 1, record.success) for record in run.updates if record.success is not None]:
            _dots(axes, points)
        if records := [*thinned(run.validations[:-1], MOST_POINTS), *run.validations[-1:]]:
            updates, success, low, high = zip(*((r.update, r.success, *r.interval) for r in records), strict=True)
            axes.fill_between(updates, low, high, color=ACCENT, alpha=0.15, linewidth=0)
            axes.plot(updates, success, "o-", color=ACCENT, linewidth=2, markersize=4)
        axes.set_xlim(-0.04 * end, 1.06 * end)
        _dress(axes, "updates")
        axes.set_title("validation and training" if records else "training", fontsize=10, loc="left")
        if test:
            _sealed(panels[0, 1], {"before": test["base"], "after": test["best"]})

    return _svg(draw, "Success under the base over the updates, and apart from it the sealed test")


def groups_chart(run: TrainingRun) -> Markup:
    def draw(figure: Figure) -> None:
        axes, spans = figure.subplots(), run.spans(_MOST_BARS)
        middles, widths = [(s[0].update + s[-1].update) / 2 for s in spans], [0.8 * len(span) for span in spans]
        for name, colour, alpha in (("all_failed", MUTED, 0.45), ("rescued", ACCENT, 1)):
            shares = [sum(len(getattr(u, name)) for u in span) / (sum(u.groups for u in span) or 1) for span in spans]
            axes.bar(middles, shares, widths, color=colour, alpha=alpha)
        _dress(axes, "update")
        axes.set(ylabel="share of groups", xlim=(0.4, run.updates[-1].update + 0.6))
        axes.set_title("groups that all failed", fontsize=10, loc="left")

    return _svg(draw, "The share of groups that all failed in each update, and the share that was rescued")


def effects_chart(effects: Sequence[Effect]) -> Markup:
    """A row for each effect, with a gap between blocks."""
    blocks = list(dict.fromkeys(effect.block for effect in effects))
    places = [number + 0.6 * blocks.index(effect.block) for number, effect in enumerate(effects)]

    def draw(figure: Figure) -> None:
        score, cost = figure.subplots(1, 2, sharey=True, width_ratios=[1.5, 1], gridspec_kw={"wspace": 0.08})
        for y, effect in zip(places, effects, strict=True):
            points = [100 * share for share in (effect.success, *effect.success_interval)]
            _whisker(score, y, points, ACCENT, filled=effect.clear)
            _whisker(cost, y, [effect.tokens, *effect.tokens_interval], MUTED, filled=True)
        for axes, title in ((score, "change in success, points"), (cost, "change in tokens an episode")):
            axes.axvline(0, color=MUTED, linewidth=1, linestyle=(0, (3, 3)), zorder=1)
            axes.update_datalim([(-1, 0), (1, 0)])
            axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
            axes.xaxis.set_major_formatter(lambda x, _: f"{x:+,.0f}".replace("-", "\N{MINUS SIGN}") if x else "0")
            axes.set_title(title, fontsize=10, loc="left")
            axes.grid(axis="y")
        names = [brief(effect.level, 16) for effect in effects]
        score.set_yticks(places, [f"{effect.block} {name}" for effect, name in zip(effects, names, strict=True)])
        score.set_ylim(places[-1] + 0.7, -0.7)

    title = "The change in success and in tokens that each named block makes, with its interval"
    with warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support"
        )  # The browser draws.
        return _svg(draw, title, (7.6, 0.9 + 0.27 * (places[-1] + 1)))


def front(run: Run) -> list[Member]:
    """The cheapest first."""
    members = sorted(_validated(run), key=lambda member: (member.cost, -(member.validation or 0)))
    if run.outcome and run.outcome.front:
        return [member for member in members if member.number in run.outcome.front]
    return [member for member, _ in _records([(member, member.validation) for member in members])]


def _validated(run: Run) -> list[Member]:
    return [member for member in run.members.values() if member.validation is not None]


def _records(points: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The points that are higher than all before them."""
    records: list[tuple[Any, Any]] = []
    for point in points:
        if not records or point[1] > records[-1][1]:
            records.append(point)
    return records


def _ends(run: Run) -> list[Member]:
    return [m for m in run.members.values() if (m is run.base or m is run.pool[0]) and m.validation is not None]


def _dots(axes: Axes, points: Sequence[tuple[Any, Any]]) -> None:
    columns = zip(*thinned(points, MOST_POINTS), strict=True)
    axes.plot(*columns, "o", color=MUTED, markersize=5, alpha=0.6, markeredgewidth=0)


def _mark(axes: Axes, run: Run, member: Member, x: float) -> None:
    y, wins = member.validation or 0, member is not run.base
    axes.plot(
        x, y, "o", markersize=8, markerfacecolor=ACCENT if wins else CARD, markeredgecolor=ACCENT if wins else INK
    )
    offset = (0, 8 if wins or y < 0.08 else -15)
    axes.annotate(f"#{member.number}" if wins else "base", (x, y), offset, textcoords="offset points", ha="center")


def _whisker(axes: Axes, y: float, estimate: Sequence[float], colour: str, *, filled: bool) -> None:
    axes.plot(estimate[1:], [y, y], color=colour, linewidth=2)
    axes.plot(estimate[0], y, "o", color=colour, markerfacecolor=colour if filled else CARD, markersize=7)


def _sealed(axes: Axes, scores: Mapping[str, float]) -> None:
    for x, score in enumerate(scores.values()):
        axes.plot(x, score, "D", color=INK, markerfacecolor=INK if x else CARD, markersize=7)
        label = percent(score) if 0.99 < score < 1 or 0 < score < 0.01 else f"{score:.0%}"
        axes.annotate(label, (x, score), (0, 8), textcoords="offset points", ha="center")
    axes.set_xticks(range(len(scores)), list(scores))
    axes.set_xlim(-0.6, len(scores) - 0.4)
    axes.grid(axis="y")
    axes.spines["left"].set(visible=True, linestyle=(0, (3, 3)))
    axes.set_title("sealed test", fontsize=10, fontweight="bold")


def _dress(axes: Axes, label: str) -> None:
    axes.set(xlabel=label, ylabel="success", ylim=(-0.04, 1.1), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y")


def _svg(draw: Callable[[Figure], None], title: str, size: tuple[float, float] = (4.8, 3.3)) -> Markup:
    with matplotlib.style.context(["default", {**_STYLE, "svg.hashsalt": title}]):
        figure, file = Figure(size, layout="constrained"), io.StringIO()
        draw(figure)
        figure.savefig(file, format="svg", transparent=True)
    svg = file.getvalue()
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = re.sub(r'(?<=<g) id="[^"]*"', "", svg[svg.index("<g ") :])  # Two charts would share these ids.
    for stand_in, name in zip(_STAND_INS, _VARIABLES, strict=True):
        body = body.replace(stand_in, f"var(--{name})")
    return Markup(f'<svg class="chart" role="img" aria-label="{title}" {box}>{body}')
