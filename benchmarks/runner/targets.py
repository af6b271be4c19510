"""The targets, and whether a run's figures meet them."""

import re
from dataclasses import dataclass

from . import programs
from .record import Figure, Record

SMALL = "10-10-10"
MEDIUM = "784-512-512-784"
MAIN_JOB = "main job"
SMALL_CNN = "small CNN"
STREAMING = "shuffled streaming"
HUGE_DATASET = "first batch of 5 TB"
GPT = "gpt 4x128"
GPT2 = "GPT-2"
POOLED = "pooled 65,536 ids, SGD"
MANY_TABLES = "10 tables, 1,048,570 ids, Adam"
PYTORCH_ON_GPU = ("pytorch", "pytorch graph", "pytorch graph, compiled")


@dataclass
class Target:
    work: str
    ours: Figure | None
    peer: Figure | None

    at_least: float | None = None  # of the ratio
    under: float | None = None  # of our own figure, in its unit
    unit: str = "s"

    def ratio(self) -> float | None:
        """How many times as fast as the peer: by bandwidth if both count their bytes."""
        if not self.ours or not self.peer:
            return None

        by_bytes = self.ours.bytes and self.peer.bytes
        more_work = self.ours.bytes / self.peer.bytes if by_bytes else 1
        return more_work * self.peer.median / self.ours.median

    def is_met(self) -> bool | None:
        """None if it was not measured."""
        if self.under is not None:
            return self.ours.median < self.under if self.ours else None

        ratio = self.ratio()
        return ratio >= self.at_least if ratio and self.at_least else None


class Figures:
    def __init__(self, record: Record) -> None:
        self.all = record.figures()
        self.failures = record.failures

    def get(self, case: str, *variants: str) -> Figure | None:
        """The fastest of the variants that were measured."""
        found = [f for f in self.all if f.case == case and f.variant in variants]
        return min(found, key=lambda figure: figure.median, default=None)

    def ours(self, case: str) -> Figure | None:
        return self.get(case, "tandem")

    def against(self, work: str, case: str, at_least: float, *peers: str) -> Target:
        return Target(work, self.ours(case), self.get(case, *peers), at_least)


def cpu_targets(figures: Figures) -> list[Target]:
    ours, get, against = figures.ours, figures.get, figures.against
    pytorch_job = get(MAIN_JOB, "pytorch")

    return [
        against(f"{SMALL} step", SMALL, 15, "libtorch"),
        against(f"{MEDIUM} step", MEDIUM, 1.15, "libtorch"),
        against(f"{SMALL} step, 2 ranks", f"{SMALL} on 2 ranks", 8, "pytorch ddp"),
        Target("Main job's step, 2 ranks", ours("main job on 2 ranks"), pytorch_job, 8),
        against("Main job's step, 2 ranks against 1", "main job on 2 ranks", 1.3, "one rank"),
        Target(programs.WHOLE_JOB, ours(programs.WHOLE_JOB), pytorch_job, 3),
        against("Small CNN's step, 128 images", SMALL_CNN, 1, "pytorch"),
        against("GPT step", GPT, 1, "pytorch"),
        against("GPT step, 2 threads", f"{GPT} on 2 threads", 1, "pytorch"),
        Target(
            "Embedding step, 10M rows",
            get("embedding step", "10M rows"),
            get("embedding step", "100,000 rows"),
            1 / 1.5,
        ),
        against("Embedding step, 65,536 ids", POOLED, 2.5, "fbgemm"),
        Target(
            "GPT step, 2 stages against 1 rank",
            ours("pipeline on 2 ranks"),
            get("pipeline", "tandem", "whole batch"),
            1.5,
        ),
        Target(
            "Autoencoder's peak memory",
            ours(programs.PEAK_MEMORY),
            None,
            under=40e6,
            unit="B",
        ),
        Target("Start to first step", ours(programs.ONE_EPOCH), None, under=0.03),
        Target(
            "Compiling a 30-line program",
            ours(programs.COMPILING),
            get(programs.COMPILING, "libtorch"),
            under=2.5,
        ),
    ]


def model_targets(figures: Figures) -> list[Target]:
    """Against PyTorch's fastest form."""
    trained = [
        "VAE",
        "DCGAN",
        "LSTM, words",
        "LSTM, bytes",
        "U-Net",
        "Llama",
        "DistilGPT-2",
        "MiniLM",
        "ResNet-18",
    ]
    works = {case: f"Step of {case}" for case in trained}
    works |= {"generating": "Generating 16 tokens", "generating bf16": "Generating 16 tokens in bf16"}

    peers = ["pytorch", "pytorch, channels last", "pytorch, bf16 weights"]
    return [figures.against(work, case, 1, *peers) for case, work in works.items()]


def gpt2_targets(figures: Figures, device: str) -> list[Target]:
    if device == "cpu":
        case = f"{GPT2} 4x1024"
        return [
            figures.against("GPT-2 step, 4 × 1024 tokens", case, 1.5, "pytorch"),
            figures.against("Its activation memory, recomputing", f"{case}, memory", 4, "pytorch"),
        ]

    case = f"{GPT2} 64x1024 bf16"
    ours, peer = figures.ours(case), figures.get(case, "pytorch compiled")
    return [Target("GPT-2 step, 64 × 1024 tokens at 470,000 a second", ours, peer, under=64 * 1024 / 470_000)]


def streaming_targets(figures: Figures) -> list[Target]:
    resumed = figures.get(HUGE_DATASET, "resumed at 90%")
    peak = figures.get(programs.STREAMING_PEAK, "2 GB")

    return [
        figures.against("Shuffled streaming, against reading", STREAMING, 0.5, "sequential read"),
        figures.against("Shuffled streaming, against DataLoader", STREAMING, 5, "pytorch"),
        Target("First batch of 5 TB", figures.ours(HUGE_DATASET), None, under=10),
        Target("Resuming at 90% of 5 TB", resumed, None, under=10),
        Target("Peak memory on 2 GB, budget 64 MB", peak, None, under=160e6, unit="B"),
    ]


def step_targets(figures: Figures) -> list[Target]:
    eager = ["pytorch", "pytorch, dense Adam"]
    graphs = [f.variant for f in figures.all if f.variant.startswith("pytorch graph")]
    targets = []

    for case in (SMALL, MEDIUM, f"{MEDIUM} tf32", f"{MEDIUM} bf16", MAIN_JOB):
        name = case.capitalize()
        targets.append(figures.against(f"{name}, against eager", case, 5, *eager))
        targets.append(
            figures.against(f"{name}, against graphs", case, 3 if case == MAIN_JOB else 1.5, *graphs)
        )

    for case in (GPT, "gpt 6x384 float32", "gpt 6x384 tf32", "gpt 6x384 bf16"):
        targets.append(figures.against(case.replace("gpt", "GPT"), case, 1, *PYTORCH_ON_GPU))

    # TorchRec's time on an H100, as NVIDIA's recsys-examples give it.
    targets.append(Target("Embedding step, 10 tables", figures.ours(MANY_TABLES), None, under=1.35e-3))
    return targets


def image_targets(figures: Figures) -> list[Target]:
    cases = (SMALL_CNN, f"{SMALL_CNN} bf16", "ResNet-9 tf32", "ResNet-9 bf16")
    return [figures.against(f"Step of {case}", case, 1, *PYTORCH_ON_GPU) for case in cases]


def bandwidth_targets(figures: Figures) -> list[Target]:
    """Against the fastest copy of the whole run, whoever made it."""
    copies = [f for f in figures.all if "copy" in (f.case, f.variant)]
    ceiling = max(copies, key=lambda copy: copy.bytes / copy.median, default=None)

    return [
        Target(f"{name} bandwidth", figures.ours(name.lower()), ceiling, 0.9)
        for name in ("ReLU", "MSE", "Gather", "SGD", "Adam")
    ]


def product_targets(figures: Figures) -> list[Target]:
    square = "product 4096^3 bfloat16"
    targets = [figures.against("bf16 product, 4096³", square, 1.07, "cublaslt")]

    for precision in ("float32", "tf32", "bfloat16"):
        pattern = f"linear ([0-9x]+) {precision}"
        sweep = [
            figures.against(f"Worst {precision} Linear, {m[1]}", m[0], 0.97, "cublaslt")
            for figure in figures.all
            if (m := re.fullmatch(pattern, figure.case))
        ]

        # A shape that failed, or was never reached, might have been the worst.
        gap = re.compile(f"{pattern}|bench_products .* linear:.*(timed out|ended by signal)", re.DOTALL)
        if sweep and not any(map(gap.match, figures.failures)):
            targets.append(min(sweep, key=lambda target: target.ratio() or 0))
        else:
            targets.append(Target(f"Worst {precision} Linear", None, None, 0.97))
    return targets


def targets_of(record: Record) -> list[Target]:
    figures = Figures(record)
    gpt2 = gpt2_targets(figures, record.device)

    if record.device == "cpu":
        return cpu_targets(figures) + model_targets(figures) + gpt2 + streaming_targets(figures)
    return (
        step_targets(figures)
        + image_targets(figures)
        + model_targets(figures)
        + gpt2
        + bandwidth_targets(figures)
        + product_targets(figures)
    )
