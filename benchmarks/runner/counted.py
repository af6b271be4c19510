"""A steady step of the main job on simulated GPUs, counted and never timed."""

from .scaling import rank_counts
from .session import Command, Session, read_json
from .tables import amount, table

BATCH, CLASSIFIER_BATCH = 1024, 256
LARGE = 16  # times those
STEPS = 3  # eager, captured, replayed

HEADING = (
    "Counted on simulated GPUs, not timed: the most that any rank does in a steady step of the main job."
)


def count(session: Session, gpus: int, growth: int) -> list[str] | None:
    """A row of the table, for `growth` times the default batches."""
    path = session.fresh_file()
    flags = f"--ranks {gpus} --batch {BATCH * growth} --classifier-batch {CLASSIFIER_BATCH * growth}"

    simulator: Command = [session.build / "bin/gpusim", "--gpus", gpus, "--"]
    program: Command = [session.build / "bin/count_main_job", *flags.split(), "--steps", STEPS]
    session.run([*simulator, *program, "--report", path], f"count_main_job {flags}")

    if not (counts := read_json(path)):
        return None

    return [
        str(gpus),
        f"{BATCH * growth} + {CLASSIFIER_BATCH * growth}",
        amount(max(counts["kernel_bytes"]), "B"),
        str(max(counts["kernels"])),
        amount(max(counts["bytes_sent"]), "B"),
    ]


def counted_table(session: Session, most_gpus: int) -> str:
    """With the default batches, with as much for each rank as it has on two GPUs, and with large ones."""
    runs = [(gpus, 1) for gpus in rank_counts(most_gpus)]
    runs += [(gpus, gpus // 2) for gpus in rank_counts(most_gpus) if gpus >= 4]
    runs += [(gpus, LARGE) for gpus in sorted({1, most_gpus})]

    rows = [row for run in runs if (row := count(session, *run))]
    return HEADING + "\n\n" + table(["GPUs", "Batches", "Moved by kernels", "Kernels", "Sent"], rows)
