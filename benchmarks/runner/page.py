"""Puts a run's tables and chart into the performance page."""

from pathlib import Path

from .chart import targets_chart
from .record import Record
from .scaling import points_of, scaling_chart, scaling_table
from .tables import conditions, figures_table, remarks, targets_table
from .targets import targets_of


def publish(record: Record, page: Path) -> None:
    """Replaces what lies between the device's markers. Each figure comes once."""
    if record.quick:
        raise ValueError("a quick or simulated run has no times to publish")

    begin, end = (f"<!-- {word} {record.device} -->" for word in ("begin", "end"))
    before, _, rest = page.read_text("utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the markers {begin} and {end}")

    targets = targets_of(record)
    parts = [conditions(record), targets_table(targets)]

    if chart := targets_chart(targets, record.hardware):
        picture = page.with_name(f"{page.stem}-{record.device}.svg")
        picture.write_text(chart, "utf-8")
        parts.append(f"![Speed over the peers, with the targets]({picture.name})")

    points = points_of(record)
    if any(point.ranks > 1 for point in points):
        picture = page.with_name(f"scaling-{record.device}.svg")
        picture.write_text(scaling_chart(points, record.hardware), "utf-8")
        parts += [scaling_table(points), f"![Speed-up against ranks]({picture.name})"]

    shown = [figure for target in targets for figure in (target.ours, target.peer)]
    if others := [figure for figure in record.figures() if figure not in shown]:
        summary = "<details><summary>The run's other figures</summary>"
        parts += [summary, figures_table(others), "</details>"]

    section = "\n\n".join([begin, *parts, *remarks(record), end])
    page.write_text(before + section + after, "utf-8")
