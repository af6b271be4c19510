"""What runs on each device, and in which order."""

import os

from . import programs, scaling
from .session import Session, run_to_end

GROUPS = [
    "steps",
    "main_job",
    "images",
    "kernels",
    "embedding",
    "products",
    "transformer",
    "models",
    "gpt2",
    "collectives",
    "streaming",
    "scaling",
    "programs",
    "pipeline",
    "compiled",
]
CPU_CORES = 2
HOST_THREADS = 5  # beside a GPU, for the loader's workers


def count_gpus() -> int:
    lines = run_to_end(["nvidia-smi", "--list-gpus"], 30).output.splitlines()
    return sum(line.startswith("GPU ") for line in lines)


def run_on_cpu(session: Session, groups: list[str], rounds: int) -> None:
    """Ours and the peers take turns on two cores, round after round."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CPU_CORES])
    cores = session.record.cores = len(os.sched_getaffinity(0))
    timed = not session.record.quick

    needs_libtorch = "steps" in groups or "programs" in groups
    libtorch = programs.build_libtorch(session) if needs_libtorch else None

    for _ in range(rounds if timed else 1):
        if "steps" in groups:
            session.ours("steps")
            if libtorch:
                programs.run_libtorch(session, libtorch)
            session.pytorch(["steps"])
            session.ours("steps", ranks=2)
            session.pytorch_ddp()

        if "pipeline" in groups:
            session.ours("pipeline")
            session.ours("pipeline", ranks=2)

        if "main_job" in groups:
            session.ours("main_job")
            session.ours("main_job", ranks=2)
            session.pytorch(["main_job"], threads=cores)
            if timed:
                programs.measure_whole_job(session)

        if "embedding" in groups:
            session.ours("embedding", only="pooled")
            session.fbgemm()

        if "images" in groups:
            session.ours("images", threads=cores)
            session.pytorch(["images"], threads=cores)

        if "transformer" in groups:
            for threads in sorted({1, cores}):
                session.ours("transformer", threads=threads)
                session.pytorch(["transformer"], threads=threads)

        if "models" in groups:
            session.ours("models", threads=cores)
            session.pytorch(["models"], threads=cores)

        if "programs" in groups and timed:
            programs.compile_user_program(session)
            programs.measure_autoencoder(session)

    # One round of it takes minutes.
    if "gpt2" in groups:
        session.ours("gpt2", threads=cores)
        session.pytorch(["gpt2"], threads=cores)

    # These either have no target, or take turns with their peer in one process.
    if "main_job" in groups:
        session.ours("main_job", threads=cores)
    if "collectives" in groups:
        session.ours("collectives", ranks=2)
    if "streaming" in groups:
        session.ours("streaming", threads=cores)
        session.pytorch(["streaming"])
        if timed:
            programs.measure_streaming_memory(session)
    if "scaling" in groups:
        scaling.measure(session, cores)

    for name in ("kernels", "embedding", "products"):
        if name in groups:
            session.ours(name, only="step" if name == "embedding" else "")
    if "kernels" in groups:
        session.pytorch(["kernels"])


def run_on_gpu(session: Session, groups: list[str]) -> None:
    """A GPU's times hardly drift, so there is one round and one PyTorch process."""
    with_peers = [name for name in ("steps", "main_job", "images", "kernels") if name in groups]

    if "embedding" in groups:
        session.ours("embedding")

    for name in with_peers:
        session.ours(name, threads=HOST_THREADS if name == "main_job" else 1)
    session.pytorch(with_peers)

    for name in ("transformer", "models", "gpt2"):
        if name in groups:
            session.ours(name)
            session.pytorch([name])

    if "compiled" in groups:
        session.pytorch(["compiled"])

    if "streaming" in groups:
        session.ours("streaming", threads=HOST_THREADS)

    # A fault in the kernel that the first one forces must not cost the whole sweep.
    if "products" in groups:
        session.ours("products", only="product")
        session.ours("products", only="linear")

    if "scaling" in groups:
        scaling.measure(session, max(count_gpus(), 1))

    if "pipeline" in groups:
        session.ours("pipeline")
        if count_gpus() > 1:
            session.ours("pipeline", ranks=2)
        else:
            session.record.skipped.append("The pipeline of two stages: it needs two GPUs.")

    if "collectives" in groups:
        if (gpus := count_gpus()) > 1:
            session.ours("collectives", ranks=gpus)
        else:
            session.record.skipped.append("The collectives: they need several GPUs.")
