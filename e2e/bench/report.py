"""The results of compare.py, as tables and as a chart. The first contender is Russet."""

import statistics
from collections import defaultdict
from pathlib import Path

from contest import Row

# For each row, each contender's figures from every round.
Results = dict[Row, dict[str, list[float]]]


def ratio(row: Row, rounds: dict[str, list[float]]) -> float | None:
    """Russet's figure over the better peer's, as the median over the pairs that were measured one after the other."""
    ours, *peers = rounds.values()
    ratios = [statistics.median(own / other for own, other in zip(ours, theirs)) for theirs in peers]
    return (min if row.more_is_better else max)(ratios, default=None)


def cell(figures: list[float]) -> str:
    """The median, and half the range between the quartiles as a share of it."""
    low, median, high = statistics.quantiles(figures, method="inclusive") if len(figures) > 1 else figures * 3
    spread = (high - low) / 2 / median if median else 0
    return f"{median:,.{0 if median >= 100 else 1 if median >= 10 else 2}f}" + f" ±{spread:.0%}" * (len(figures) > 1)


def by_unit(results: Results) -> dict[str, Results]:
    groups: dict[str, Results] = defaultdict(dict)
    for row, rounds in results.items():
        groups[row.unit][row] = rounds
    return groups


def tables(results: Results) -> str:
    lines = []
    for unit, group in by_unit(results).items():
        names = list(next(iter(group.values())))
        head = [unit[0].upper() + unit[1:], *names, *["Ratio"] * (len(names) > 1)]
        lines += ["| " + " | ".join(head) + " |", "|---" + "|--:" * (len(head) - 1) + "|"]
        for row, rounds in group.items():
            cells = [row.title, *map(cell, rounds.values()), *([f"{ratio(row, rounds):.2f}"] if len(names) > 1 else [])]
            lines.append("| " + " | ".join(cells) + " |")
        lines.append("")
    return "\n".join(lines)


def draw(results: Results, path: Path) -> None:
    import matplotlib.figure

    groups = by_unit({row: rounds for row, rounds in results.items() if row.is_charted})
    heights = [len(group) for group in groups.values()]
    figure = matplotlib.figure.Figure(figsize=(8, 0.45 * sum(heights) + len(heights)), layout="constrained")
    for axes, (unit, group) in zip(figure.subplots(len(heights), height_ratios=heights, squeeze=False).flat, groups.items()):
        for index, (name, colour) in enumerate(zip(next(iter(group.values())), ["#b5471f", "#7a8794", "#b9c2cb"])):
            medians = [statistics.median(rounds[name]) for rounds in group.values()]
            axes.barh([place + (index - 1) * 0.27 for place in range(len(group))], medians, 0.27, label=name, color=colour)
        axes.set_yticks(range(len(group)), [row.title for row in group])
        axes.set_ylim(len(group) - 0.5, -0.5)
        axes.set_xlabel(f"{unit} ({'more' if next(iter(group)).more_is_better else 'less'} is better)")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "russet"}):
        figure.savefig(path, metadata={"Date": None})
