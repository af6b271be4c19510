"""Runs programs and gathers their figures. A failure is noted, and the run goes on."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .record import Figure, Record

BENCHMARKS = Path(__file__).resolve().parent.parent
PEERS = BENCHMARKS / "peers"
MOST_OUTPUT = 20_000

Command = Sequence[str | int | Path]


@dataclass
class Finished:
    succeeded: bool
    seconds: float
    output: str


def run_to_end(command: Command, timeout: float) -> Finished:
    """On a timeout or an interrupt, ends the program and all that it started."""
    start = time.perf_counter()
    try:
        process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
    except OSError as error:
        return Finished(False, 0, str(error))

    try:
        output = process.communicate(timeout=timeout)[0]
    except BaseException as error:
        os.killpg(process.pid, signal.SIGKILL)
        if not isinstance(error, subprocess.TimeoutExpired):
            raise
        output = process.communicate()[0] + f"timed out after {timeout:g} s\n"

    if process.returncode < 0:
        output += f"ended by signal {-process.returncode}\n"
    return Finished(process.returncode == 0, time.perf_counter() - start, output)


def read_json(path: Path) -> dict[str, Any]:
    """Empty if the program did not get as far as writing it."""
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError):
        return {}


@dataclass
class Session:
    record: Record
    build: Path
    scratch: Path
    python: str
    timeout: float
    has_pytorch: bool = False

    def run(self, command: Command, label: str = "") -> Finished:
        """A command with a `label` is announced under it, and its output shown."""
        if label:
            print(f"== {label}", flush=True)

        finished = run_to_end(command, self.timeout)
        if label:
            shown = finished.output.strip()[-MOST_OUTPUT:]
            print(f"{shown}\n({finished.seconds:.1f} s)\n".lstrip(), flush=True)
        if not finished.succeeded:
            last_lines = "\n".join(finished.output.splitlines()[-5:])
            self.record.failures.append(f"{label or command[0]}: {last_lines}")
        return finished

    def fresh_file(self) -> Path:
        path = self.scratch / "results.json"
        path.unlink(missing_ok=True)
        return path

    def add(self, results: dict[str, Any], threads: int = 1) -> None:
        """Takes what a benchmark or a peer wrote. A quick run has no times to take."""
        ranks = results.get("ranks", 1)
        suffix = f" on {ranks} ranks" if ranks > 1 else ""

        for result in results.get("results", []):
            if "median" in result:
                named = result | {"case": result["case"] + suffix}
                self.record.rounds.append(Figure(**named, threads=threads))

        for failure in results.get("failures", []):
            name = f"{failure['case']}{suffix}, {failure.get('variant', 'tandem')}"
            self.record.failures.append(f"{name}: {failure['error']}")

    def ours(self, name: str, ranks: int = 1, threads: int = 1, only: str = "") -> None:
        path = self.fresh_file()
        flags = f"--device {self.record.device} --ranks {ranks} --threads {threads}"
        flags += " --quick" if self.record.quick else ""
        flags += f" --filter {only}" if only else ""

        program = self.build / "bin" / f"bench_{name}"
        self.run([program, *flags.split(), "--json", path], f"{program.name} {flags}")

        if results := read_json(path):
            self.record.hardware = results["hardware"]
            self.record.simulated = results["simulated"]
            self.record.quick = results["quick"]
            self.add(results, threads)

    def has_module(self, name: str) -> bool:
        """Without importing it, which takes seconds."""
        probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec('{name}'))"
        return run_to_end([self.python, "-c", probe], 30).succeeded

    def look_for_pytorch(self) -> None:
        self.has_pytorch = self.has_module("torch")

        if not self.has_pytorch:
            self.record.skipped.append(
                "The peers: no PyTorch was found. Name a Python that has it with --python or TANDEM_PYTHON."
            )
        elif not (self.has_module("transformers") and self.has_module("timm")):
            self.record.skipped.append(
                "The pretrained models' peers: the Python with PyTorch lacks transformers or timm."
            )

    def runs_peers(self) -> bool:
        return self.has_pytorch and not self.record.quick

    def pytorch(self, groups: list[str], threads: int = 1) -> None:
        """One process, or a few if cases fail: each goes on where the last one ended."""
        if not groups or not self.runs_peers():
            return

        path = self.fresh_file()
        flags = [*groups, "--device", self.record.device, "--threads", str(threads)]
        command: Command = [self.python, "-Bu", PEERS / "pytorch.py", *flags]

        for _ in range(4):
            self.run([*command, "--json", path], f"pytorch.py {' '.join(flags)}")
            results = read_json(path)
            if not results.get("remaining"):
                break

        if left := results.get("remaining"):
            self.record.skipped.append(f"{left} PyTorch cases: too many had failed.")
        if "absent" in results:
            self.record.skipped.append(f"The peers: {results['absent']}.")
        self.record.pytorch = results.get("pytorch", self.record.pytorch)
        self.add(results, threads)

    def fbgemm(self) -> None:
        absent = "The embedding's peer: the Python with PyTorch has no fbgemm-gpu-cpu."

        if self.runs_peers() and self.has_module("fbgemm_gpu"):
            self.pytorch(["embedding"])
        elif self.runs_peers() and absent not in self.record.skipped:
            self.record.skipped.append(absent)

    def pytorch_ddp(self) -> None:
        if self.runs_peers():
            path = self.fresh_file()
            script = PEERS / "pytorch_ddp.py"
            self.run([self.python, "-B", script, "--json", path], script.name)
            self.add(read_json(path))
