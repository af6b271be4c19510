"""Puts a run's tables and chart into the performance page."""

from dataclasses import replace
from pathlib import Path

from .chart import targets_chart
from .record import Record
from .scaling import points_of, scaling_chart, scaling_table
from .tables import conditions, figures_table, remarks, targets_table
from .targets import GPT2, Figures, Target, gpt2_targets, targets_of


def replace_section(page: Path, name: str, parts: list[str]) -> None:
    begin, end = (f"<!-- {word} {name} -->" for word in ("begin", "end"))
    before, _, rest = page.read_text("utf-8").partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"{page} lacks the markers {begin} and {end}")

    page.write_text(before + "\n\n".join([begin, *parts, end]) + after, "utf-8")


def other_figures(record: Record, targets: list[Target]) -> list[str]:
    shown = [figure for target in targets for figure in (target.ours, target.peer)]
    others = [figure for figure in record.figures() if figure not in shown]

    summary = "<details><summary>The run's other figures</summary>"
    return [summary, figures_table(others), "</details>"] if others else []


def publish_gpt2(record: Record, page: Path) -> None:
    targets = gpt2_targets(Figures(record), record.device)
    parts = [conditions(record), targets_table(targets), *other_figures(record, targets)]
    replace_section(page, f"gpt2 {record.device}", parts)


def publish_rest(record: Record, page: Path) -> None:
    of_gpt2 = gpt2_targets(Figures(record), record.device)
    targets = [target for target in targets_of(record) if target not in of_gpt2]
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

    replace_section(page, record.device, [*parts, *other_figures(record, targets), *remarks(record)])


def publish(record: Record, page: Path) -> None:
    """Each figure comes once. GPT-2's have a section of their own, so that they can be measured alone."""
    if record.quick:
        raise ValueError("a quick or simulated run has no times to publish")

    if gpt2 := [figure for figure in record.rounds if figure.case.startswith(GPT2)]:
        publish_gpt2(replace(record, rounds=gpt2), page)
    if rest := [figure for figure in record.rounds if figure not in gpt2]:
        publish_rest(replace(record, rounds=rest), page)
