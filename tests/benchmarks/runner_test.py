"""benchmarks/run: its verdicts on made-up figures, and how it meets failures."""

import io
import json
import os
import subprocess
import sys
import tempfile
import unittest
from contextlib import redirect_stderr
from pathlib import Path
from unittest.mock import patch

from runner.chart import targets_chart, write_chart
from runner.page import publish
from runner.record import Figure, Record, load_record
from runner.scaling import points_of, rank_counts, scaling_table
from runner.session import BENCHMARKS, run_to_end
from runner.targets import MANY_TABLES, POOLED, Target, targets_of


def figure(case: str, variant: str, seconds: float, moved: float = 0) -> Figure:
    return Figure(case, variant, seconds, seconds, seconds, moved)


def target(device: str, work: str, *rounds: Figure) -> Target:
    targets = targets_of(Record(device, rounds=list(rounds)))
    return next(each for each in targets if each.work.startswith(work))


class Verdicts(unittest.TestCase):
    def test_the_median_round_counts(self) -> None:
        ours = [figure("10-10-10", "tandem", seconds) for seconds in (9, 1, 2)]
        found = target("cpu", "10-10-10", *ours, figure("10-10-10", "libtorch", 28))
        self.assertEqual((found.ratio(), found.is_met()), (14, False))

    def test_a_target_without_its_peer_is_not_measured(self) -> None:
        found = target("cpu", "10-10-10", figure("10-10-10", "tandem", 1e-9))
        self.assertIsNone(found.is_met())

    def test_the_fastest_form_of_a_peer_counts(self) -> None:
        found = target(
            "cuda",
            "Main job, against graphs",
            figure("main job", "tandem", 2),
            figure("main job", "pytorch graph, embedding_bag", 8),
            figure("main job", "pytorch graph, index_select", 7),
            figure("main job", "pytorch graph, compiled", 6),
        )
        self.assertEqual((found.ratio(), found.is_met()), (3, True))

    def test_the_embedding_steps_have_their_anchors(self) -> None:
        pooled = figure(POOLED, "tandem", 2), figure(POOLED, "fbgemm", 5)
        self.assertTrue(target("cpu", "Embedding step, 65,536", *pooled).is_met())
        self.assertFalse(target("cuda", "Embedding step, 10", figure(MANY_TABLES, "tandem", 2e-3)).is_met())

    def test_bandwidth_is_held_against_the_fastest_copy(self) -> None:
        found = target(
            "cuda",
            "Adam",
            figure("adam", "tandem", 4, moved=7),
            figure("adam", "copy", 2, moved=2),
            figure("copy", "pytorch", 1, moved=2),
        )
        self.assertEqual((found.ratio(), found.is_met()), (0.875, False))

    def test_a_sweep_is_as_good_as_its_worst_shape(self) -> None:
        rounds = [
            figure(f"linear {shape} tf32", variant, seconds)
            for shape, ours in (("1x2x3", 1), ("4x5x6", 4), ("7x8x9", 2))
            for variant, seconds in (("tandem", ours), ("cublaslt", 2))
        ]
        found = target("cuda", "Worst tf32 Linear, 4x5x6", *rounds)
        self.assertEqual((found.ratio(), found.is_met()), (0.5, False))

    def test_a_sweep_with_a_gap_is_not_measured(self) -> None:
        rounds = [figure("linear 1x2x3 tf32", variant, 1) for variant in ("tandem", "cublaslt")]

        for failure in ("linear 4x5x6 tf32, tandem: wrong", "bench_products --filter linear: a\ntimed out"):
            targets = targets_of(Record("cuda", rounds=rounds, failures=[failure]))
            self.assertEqual({each.is_met() for each in targets}, {None})


class Scaling(unittest.TestCase):
    def test_rank_counts_double_and_end_with_all(self) -> None:
        self.assertEqual([rank_counts(most) for most in (1, 6, 8)], [[1], [1, 2, 4, 6], [1, 2, 4, 8]])

    def test_efficiency_and_the_hidden_part(self) -> None:
        rounds = [figure(f"{kind} scaling", "step", 8) for kind in ("strong", "weak")]
        for kind, step, computing in (("weak", 10, 8), ("strong", 4, 2)):
            times = {"step": step, "computing alone": computing, "communication alone": 8}
            rounds += [figure(f"{kind} scaling on 4 ranks", *each) for each in times.items()]

        points = points_of(Record("cpu", rounds=rounds))
        found = [(point.kind, point.ranks, point.efficiency(), point.hidden) for point in points]
        self.assertEqual(
            found,
            [("weak", 1, 1, None), ("weak", 4, 0.8, 0.75), ("strong", 1, 1, None), ("strong", 4, 0.5, 0.75)],
        )
        self.assertRegex(scaling_table(points), r"weak +\| 4 +\| 10 s +\| 3.2× +\| 80% +\| 75%")

    def test_the_main_job_has_points_of_its_own(self) -> None:
        rounds = [figure("weak scaling", "step", 1)]
        for kind, step in (("strong", 5), ("weak", 10)):
            case = f"main job, {kind} scaling"
            rounds += [figure(case, "step", 8), figure(f"{case} on 2 ranks", "step", step)]

        points = [point for point in points_of(Record("cpu", rounds=rounds)) if point.ranks == 2]
        found = [(point.kind, point.speedup) for point in points]
        self.assertEqual(found, [("main job, weak", 1.6), ("main job, strong", 1.6)])


class WithFiles(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def run_script(self, build: Path, *groups: str) -> int:
        flags = ["--build", str(build), "--out", str(self.folder), "--device", "cpu"]
        command = [sys.executable, "-B", str(BENCHMARKS / "run"), "--quick", "--rounds", "1", *flags]
        return subprocess.call([*command, "--only", *groups], stdout=subprocess.DEVNULL)

    def test_without_matplotlib_a_run_goes_on_and_says_so(self) -> None:
        chart = self.folder / "chart.svg"
        chart.write_text("stale")
        step = Target("A step", figure("step", "tandem", 1), figure("step", "peer", 3))

        with patch.dict(sys.modules, matplotlib=None), redirect_stderr(io.StringIO()) as errors:
            write_chart(chart, lambda: targets_chart([step], "a card"))

        self.assertIn("chart.svg was not drawn, since charts need matplotlib", errors.getvalue())
        self.assertFalse(chart.exists())

    def test_a_quick_run_has_no_times_and_cannot_be_published(self) -> None:
        build = Path(os.environ["TANDEM_BUILD"])
        self.assertEqual(self.run_script(build, "kernels"), 0)

        record = load_record(self.folder / "results.json")
        self.assertNotEqual(record.hardware, Record("cpu").hardware)
        self.assertEqual(record.rounds, [])
        self.assertEqual(record.command, "benchmarks/run --device cpu --rounds 1 --only kernels")
        with self.assertRaisesRegex(ValueError, "no times"):
            publish(record, self.folder / "page.md")

    def test_gpt2_is_published_without_touching_the_rest(self) -> None:
        page = self.folder / "page.md"
        page.write_text(
            "<!-- begin cpu -->kept<!-- end cpu --><!-- begin gpt2 cpu -->stale<!-- end gpt2 cpu -->"
        )

        rounds = [figure("GPT-2 4x1024", "tandem", 20), figure("GPT-2 4x1024", "pytorch", 28)]
        for variant, size in (("tandem", 1e9), ("pytorch", 5e9)):
            rounds.append(Figure("GPT-2 4x1024, memory", variant, size, size, size, unit="B"))
        publish(Record("cpu", rounds=rounds), page)

        text = page.read_text("utf-8")
        self.assertRegex(text, r"(?s)>kept<.* 1.4× .*\*\*no\*\*.* 1000 MB .* 5× .* yes ")
        self.assertNotIn("stale", text)

    def test_a_quick_scaling_run_has_no_table_and_no_chart(self) -> None:
        (self.folder / "scaling.svg").write_text("stale")
        flags = ["--build", os.environ["TANDEM_BUILD"], "--out", str(self.folder), "--device", "cpu"]
        command = [sys.executable, "-B", str(BENCHMARKS / "scaling"), "--quick", "--ranks", "3", *flags]
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)

        self.assertRegex((self.folder / "scaling.md").read_text("utf-8"), r"^A quick run.*nothing timed.\n$")
        self.assertFalse((self.folder / "scaling.svg").exists())

    def test_a_failure_does_not_stop_the_run(self) -> None:
        (self.folder / "bin").mkdir()
        self.assertEqual(self.run_script(self.folder, "kernels", "embedding"), 1)

        failures = json.loads((self.folder / "results.json").read_text())["failures"]
        programs = [failure.split()[0] for failure in failures]
        self.assertEqual(programs, ["bench_embedding", "bench_kernels", "bench_embedding"])

    def test_a_program_that_hangs_is_ended(self) -> None:
        finished = run_to_end(["sh", "-c", "sleep 1000; true"], timeout=0.1)
        self.assertFalse(finished.succeeded)
        self.assertIn("timed out", finished.output)


if __name__ == "__main__":
    unittest.main()
