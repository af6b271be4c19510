"""SVG charts. Nothing else needs matplotlib, so it is imported only when one is drawn."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from .tables import number
from .targets import Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BLUE, ORANGE = "#2a7ab0", "#d9822b"

STYLE = {
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.titlesize": "medium",
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "grid.color": "#dddddd",
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "tandem",  # the same figures give the same file
}


def times(ratio: float) -> str:
    return f"{number(ratio)}×"


def svg(title: str, inches: tuple[float, float], draw: Callable[["Axes"], None]) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(STYLE), io.StringIO() as file:
        figure = Figure(figsize=inches, layout="constrained")
        figure.suptitle(title)
        draw(figure.subplots())

        figure.savefig(file, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
        return file.getvalue()


def targets_chart(targets: list[Target], hardware: str) -> str | None:
    """Bars on a logarithmic axis, from the peer's speed. None if no target has a peer's figure."""
    bars = [(target, ratio) for target in targets if (ratio := target.ratio())]
    if not bars:
        return None

    def draw(axes: "Axes") -> None:
        for row, (target, ratio) in enumerate(bars):
            axes.barh(row, ratio - 1, left=1, height=0.6, color=BLUE if target.is_met() else ORANGE)
            axes.text(1.01, row, times(ratio), va="center", transform=axes.get_yaxis_transform())
            if target.at_least:
                axes.vlines(target.at_least, row - 0.42, row + 0.42, color="black")

        axes.set_yticks(range(len(bars)), [target.work for target, _ in bars])
        axes.set_ylim(len(bars) - 0.4, -0.6)
        axes.use_sticky_edges = False
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter(lambda ratio, _: times(ratio))
        axes.set_xlabel("A black mark is the target; an orange bar misses it.")
        axes.grid(axis="x")

    return svg(f"Tandem's speed over its peer's, on {hardware}", (8, 1 + len(bars) / 4), draw)


def write_chart(path: Path, chart: Callable[[], str | None]) -> None:
    """A run that draws nothing leaves no chart, not even an earlier run's."""
    path.unlink(missing_ok=True)

    try:
        if picture := chart():
            path.write_text(picture, "utf-8")
    except ImportError as error:
        print(f"{path.name} was not drawn, since charts need matplotlib: {error}", file=sys.stderr)
