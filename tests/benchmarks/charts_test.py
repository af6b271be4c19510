"""The benchmarks' charts, and the page that shows them, from made-up figures."""

import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from runner.chart import BLUE, ORANGE, targets_chart
from runner.page import publish
from runner.record import Record
from runner.scaling import Point, scaling_chart
from runner.targets import Target
from runner_test import figure


def texts_in(svg: str) -> list[str]:
    return list(ElementTree.fromstring(svg).itertext())


class Charts(unittest.TestCase):
    def test_a_bar_is_orange_if_it_misses_its_target(self) -> None:
        for at_least, colour, other in ((2, BLUE, ORANGE), (4, ORANGE, BLUE)):
            target = Target("A step", figure("step", "tandem", 1), figure("step", "peer", 3), at_least)
            svg = targets_chart([target], "a card") or ""

            self.assertLessEqual({"A step", "3×"}, set(texts_in(svg)))
            self.assertIn(colour, svg)
            self.assertNotIn(other, svg)

    def test_the_scaling_chart_names_the_last_efficiency(self) -> None:
        points = [Point("strong", 1, 8, 1, None), Point("strong", 4, 4, 2, 0.75)]
        self.assertIn("strong, 50%", texts_in(scaling_chart(points, "a <card>")))

    def test_publishing_replaces_only_its_section(self) -> None:
        rounds = [figure("10-10-10", "tandem", 2), figure("10-10-10", "libtorch", 60)]

        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "page.md")
            page.write_text("before\n<!-- begin cpu -->stale<!-- end cpu -->\nafter")
            publish(Record("cpu", rounds=rounds), page)

            text = page.read_text("utf-8")
            self.assertRegex(text, r"(?s)^before\n.* 30× .*page-cpu\.svg.*\nafter$")
            self.assertNotIn("stale", text)
            self.assertIn("30×", texts_in(Path(folder, "page-cpu.svg").read_text("utf-8")))


if __name__ == "__main__":
    unittest.main()
