"""Prints the report of scripts/gpu-check from its folder of logs, and exits with 1 unless all went well."""

import json
import math
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FULL_STEPS = 2000
LEAST_ACCURACY = 0.68
MOST_CBOW_LOSS = 0.335
LEAST_IMAGE_ACCURACY = {"images": 0.89, "images-resnet9-bf16": 0.8}  # ResNet-9's is only a floor
MOST_LANGUAGE_LOSS = {"language": 2.3, "gpt2": 6}  # GPT-2 starts at 10.8
LOSS_TOLERANCE = 1e-3
LOSSES = ["loss", "cbow_loss", "cbow_training_loss", "classifier_training_loss"]

FAULT = re.compile(r"error|failed|\*\*\*(?!Skipped)|hazard|invalid", re.IGNORECASE)
TOTALS = re.compile(r"^CUDA tests:|% tests passed|SUMMARY:")


@dataclass
class Step:
    name: str
    result: str
    seconds: str
    log: list[str]
    figures: dict[str, Any]


def read_text(path: Path) -> str:
    return path.read_text(errors="replace") if path.exists() else ""


def read_step(logs: Path, line: str) -> Step:
    name, result, seconds = line.split("\t")
    log = read_text(logs / f"{name}.log").splitlines()
    return Step(name, result, seconds, log, json.loads(read_text(logs / f"{name}.json") or "{}"))


def shortfall(step: Step, references: dict[str, dict[str, Any]]) -> str:
    """What is wrong with the results of a step that ran to its end, if anything."""
    if any(line.startswith("CUDA tests: 0 ran on real") for line in step.log):
        return "no test ran on the GPU"

    figures = step.figures
    reference = references.get(step.name.split("-")[0], {})
    for loss in LOSSES:
        if loss in figures and abs(figures[loss] - reference.get(loss, figures[loss])) > LOSS_TOLERANCE:
            return "its losses are not one rank's"

    if "accuracy" in figures and figures["accuracy"] < LEAST_IMAGE_ACCURACY.get(step.name, 0):
        return "it learned too little"

    if figures.get("loss", 0) > MOST_LANGUAGE_LOSS.get(step.name.split("-")[0], math.inf):
        return "it learned too little"

    if "table_checksums" not in figures:
        return ""

    if len(set(figures["table_checksums"])) != 1:
        return "the ranks' tables differ"

    is_good = figures["accuracy"] >= LEAST_ACCURACY and figures["cbow_loss"] <= MOST_CBOW_LOSS
    if figures["steps"] >= FULL_STEPS and not is_good:
        return "it learned too little"
    return ""


def findings(step: Step) -> str:
    shown = [
        "steps_per_second",
        "images_per_second",
        "tokens_per_second",
        "mfu",
        "accuracy",
        "cbow_loss",
        "loss",
    ]
    figures = [f"{name} {step.figures[name]:.5g}" for name in shown if name in step.figures]
    totals = [line.strip("= ") for line in step.log if TOTALS.search(line)]
    return ", ".join(figures + totals)


def print_block(title: str, lines: list[str]) -> None:
    print(f"## {title}\n\n```", *(line[:200] for line in lines), "```\n", sep="\n")


def main() -> int:
    logs = Path(sys.argv[1])
    steps = [read_step(logs, line) for line in read_text(logs / "steps.tsv").splitlines()]
    references = {step.name.split("-")[0]: step.figures for step in steps if step.name.endswith("-reference")}

    print("# GPU check\n")
    for step in steps:
        if problem := shortfall(step, references):
            step.result = f"failed: {problem}"

        if step.name.endswith("bench") and step.log:
            print_block(f"Benchmarks: {step.name}", step.log)
        elif step.result != "passed" and step.log:
            faults = [line for line in step.log[:-8] if FAULT.search(line)]
            print_block(f"{step.name}: {step.result}", [*faults[:12], "...", *step.log[-8:]])

    devices = {f"the programs ran on {step.figures['device_name']}" for step in steps if step.figures}
    print_block("Machine", read_text(logs / "machine.txt").splitlines() + sorted(devices))

    print("## Summary\n\n| Step | Result | Seconds | Findings |\n|---|---|---|---|")
    for step in steps:
        print(f"| {step.name} | {step.result} | {step.seconds} | {findings(step)} |")

    passed = sum(step.result == "passed" for step in steps)
    print(f"\n{passed} of {len(steps)} steps passed. Their whole output is in logs.tar.gz.")
    return 0 if passed == len(steps) else 1


if __name__ == "__main__":
    sys.exit(main())
