"""Times PyTorch as harness/suite.cpp times Tandem."""

import contextlib
import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

SAMPLES = 15

Step = Callable[[], torch.Tensor]


@dataclass
class Work:
    """A call whose result has been checked, and the least bytes that it must move."""

    call: Callable[[], object]
    bytes: float = 0
    is_slow: bool = False  # it takes many seconds, and has run once already
    is_memory: bool = False  # its memory is measured, and not its time


def seconds_for(work: Work, calls: int, device: str) -> float:
    if device == "cpu":
        began = time.perf_counter()
        for _ in range(calls):
            work.call()
        return time.perf_counter() - began

    start = torch.cuda.Event(enable_timing=True)
    stop = torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize()

    # A GPU that is still busy with this call does not wait for the host's first launch.
    if work.bytes:
        work.call()

    start.record()
    for _ in range(calls):
        work.call()
    stop.record()

    torch.cuda.synchronize()
    return start.elapsed_time(stop) / 1000


def peak_growth(work: Work) -> float:
    """As harness/resident.cpp measures it."""

    def status_bytes(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")

    before = status_bytes("VmRSS")
    work.call()
    return status_bytes("VmHWM") - before


def measure(work: Work, device: str, slowest: Callable[[float], float] = float) -> dict[str, Any]:
    """The quartiles of the seconds for one call. `slowest` makes all ranks agree."""
    if work.is_memory:
        return dict.fromkeys(("low", "median", "high"), peak_growth(work)) | {"unit": "B"}

    if work.is_slow:
        low, high = sorted(seconds_for(work, 1, device) for _ in range(2))
        return {"low": low, "median": low, "high": high}

    sample_seconds = 0.02 if device == "cpu" else 0.002
    seconds_for(work, 3, device)

    calls = 1
    while slowest(seconds_for(work, calls, device)) < sample_seconds:
        calls *= 2

    # One eager step can fill a GPU's sample, and would then overlap with no other.
    if device != "cpu":
        calls = max(calls, 8)

    samples = sorted(slowest(seconds_for(work, calls, device)) / calls for _ in range(SAMPLES))
    quarter = SAMPLES // 4
    return {
        "low": samples[quarter],
        "median": samples[SAMPLES // 2],
        "high": samples[-1 - quarter],
        "bytes": work.bytes,
    }


class CapturedStep:
    """A whole step as a CUDA graph, after the warm-up that PyTorch asks for."""

    def __init__(self, step: Step) -> None:
        # The graph uses the model's and the optimizer's memory, which this keeps alive.
        self.step = step

        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                step()
        torch.cuda.current_stream().wait_stream(side)

        # Destroying an earlier graph in the middle of this capture would spoil it.
        gc.collect()

        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            self.loss = step()

    def __call__(self) -> torch.Tensor:
        self.graph.replay()
        return self.loss


def checked_training(step: Step) -> Work:
    """Fails unless the loss falls: a graph that updated nothing would be fast."""
    first = step().item()
    for _ in range(15):
        step()

    last = step().item()
    if not last < first:
        raise RuntimeError(f"the loss went from {first} to {last}, and did not fall")
    return Work(step)


def training_work(
    train: Callable[[torch.Tensor], torch.Tensor], batches: Iterator[torch.Tensor], graph: bool
) -> Work:
    """`train` makes a step on a batch, and returns its loss."""
    if not graph:
        return checked_training(lambda: train(next(batches)))

    graph_input = next(batches).clone()
    replay = CapturedStep(lambda: train(graph_input))

    def step() -> torch.Tensor:
        graph_input.copy_(next(batches))
        return replay()

    return checked_training(step)


def arithmetic(device: str, precision: str) -> contextlib.AbstractContextManager[object]:
    """Sets the precision of products, and returns the context for a forward pass."""
    torch.set_float32_matmul_precision("high" if precision == "tf32" else "highest")
    if precision == "bf16":
        return torch.autocast(device, torch.bfloat16, cache_enabled=False)
    return contextlib.nullcontext()
