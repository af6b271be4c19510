"""Weak and strong scaling, from the steps that bench_scaling times on each number of ranks."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .chart import BLUE, ORANGE, svg, times
from .record import Record
from .session import Session
from .tables import amount, table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ["weak", "strong", "main job, weak", "main job, strong"]


@dataclass
class Point:
    kind: str
    ranks: int
    seconds: float
    speedup: float  # in samples a second, over one rank
    hidden: float | None  # the part of communication that adds nothing to the step

    def efficiency(self) -> float:
        return self.speedup / self.ranks


def rank_counts(most: int) -> list[int]:
    """The powers of two, and then `most`."""
    return [2**power for power in range((most - 1).bit_length())] + [most]


def measure(session: Session, most_ranks: int) -> None:
    for ranks in rank_counts(most_ranks):
        session.ours("scaling", ranks=ranks)


def hidden_part(seconds: dict[str, float]) -> float | None:
    if "communication alone" not in seconds:
        return None

    exposed = seconds["step"] - seconds["computing alone"]
    return min(max(1 - exposed / seconds["communication alone"], 0), 1)


def points_of(record: Record) -> list[Point]:
    """Without the time of one rank there is nothing to compare with, and so no points."""
    runs: dict[tuple[str, int], dict[str, float]] = {}
    for figure in record.figures():
        if found := re.fullmatch(
            r"((?:main job, )?(?:weak|strong)) scaling(?: on (\d+) ranks)?", figure.case
        ):
            runs.setdefault((found[1], int(found[2] or 1)), {})[figure.variant] = figure.median

    points = []
    for (kind, ranks), seconds in runs.items():
        if one_rank := runs.get((kind, 1)):
            batches = ranks if kind.endswith("weak") else 1
            speedup = batches * one_rank["step"] / seconds["step"]
            points.append(Point(kind, ranks, seconds["step"], speedup, hidden_part(seconds)))

    return sorted(points, key=lambda point: (KINDS.index(point.kind), point.ranks))


def scaling_table(points: list[Point]) -> str:
    rows = [
        [
            point.kind,
            str(point.ranks),
            amount(point.seconds, "s"),
            times(point.speedup),
            f"{point.efficiency():.0%}",
            "" if point.hidden is None else f"{point.hidden:.0%}",
        ]
        for point in points
    ]
    return table(["Scaling", "Ranks", "Step", "Speed-up", "Efficiency", "Communication hidden"], rows)


def scaling_chart(points: list[Point], hardware: str) -> str:
    """Speed-up against ranks, beside the straight line of perfect scaling."""
    counts = rank_counts(max(2, *(point.ranks for point in points)))

    def draw(axes: "Axes") -> None:
        axes.plot(counts, counts, "k--", linewidth=1, label="perfect")

        for kind in KINDS:
            if own := [point for point in points if point.kind == kind]:
                ranks, speedups = [point.ranks for point in own], [point.speedup for point in own]
                style = "o:" if kind.startswith("main job") else "s-"
                colour = BLUE if kind.endswith("weak") else ORANGE
                axes.plot(ranks, speedups, style, color=colour, label=f"{kind}, {own[-1].efficiency():.0%}")

        axes.set_xlabel("ranks")
        axes.set_xticks(counts)
        axes.set_yticks(counts, [times(count) for count in counts])
        axes.set_ylim(bottom=0)
        axes.grid()
        axes.legend()

    return svg(f"Samples a second over one rank's, on {hardware}", (6, 3.8), draw)
