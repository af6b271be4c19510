"""Runs the PyTorch peers, and records each case in a JSON file as it goes.

The process ends at a failure that may have left CUDA unusable. Started again with the
same file, it goes on with the next case.
"""

import argparse
import json
import sys
import traceback
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import torch
from peer_embedding import pooled_work
from peer_gpt2 import gpt2_compiled_work, gpt2_memory_work, gpt2_step_work
from peer_images import RESNET9, SMALL_CNN, image_work
from peer_kernels import KERNELS
from peer_main_job import Form, main_job_work
from peer_models import MODELS, OF_IMAGES, PRETRAINED, generating_work, model_work
from peer_steps import MEDIUM, SMALL, step_work
from peer_streaming import streaming_work
from peer_timing import Work, measure
from peer_transformer import MEDIUM_GPT, SMALL_GPT, attention_work, gpt_work


class Case(NamedTuple):
    group: str
    name: str
    variant: str
    prepare: Callable[[], Work]


def step_cases(device: str, variant: str, graph: bool) -> list[Case]:
    recipes = [(SMALL, "float32"), (MEDIUM, "float32")]
    if device == "cuda":
        recipes += [(MEDIUM, "tf32"), (MEDIUM, "bf16")]

    return [
        Case(
            "steps",
            name if precision == "float32" else f"{name} {precision}",
            variant,
            partial(step_work, name, device, precision, graph),
        )
        for name, precision in recipes
    ]


def image_cases(device: str, variant: str, graph: bool) -> list[Case]:
    recipes = [(SMALL_CNN, SMALL_CNN, "float32")]
    if device == "cuda":
        others = [(SMALL_CNN, "bf16"), (RESNET9, "tf32"), (RESNET9, "bf16")]
        recipes += [(f"{model} {precision}", model, precision) for model, precision in others]

    return [
        Case("images", name, variant, partial(image_work, model, device, precision, graph))
        for name, model, precision in recipes
    ]


def transformer_cases(device: str, variant: str, graph: bool) -> list[Case]:
    threads = torch.get_num_threads()
    small = "gpt 4x128" + (f" on {threads} threads" if device == "cpu" and threads > 1 else "")
    works = {small: partial(gpt_work, SMALL_GPT, device, "float32", graph)}

    for precision in ("float32", "tf32", "bf16") if device == "cuda" else ():
        works[f"gpt 6x384 {precision}"] = partial(gpt_work, MEDIUM_GPT, device, precision, graph)
        if precision != "tf32" and not graph:
            works[f"attention {precision}"] = partial(attention_work, device, precision)

    return [Case("transformer", name, variant, prepare) for name, prepare in works.items()]


def model_cases(device: str) -> list[Case]:
    works = [(name, "pytorch", partial(model_work, name, device)) for name in MODELS]
    works += [(name, "pytorch, channels last", partial(model_work, name, device, True)) for name in OF_IMAGES]
    works += [
        ("generating", "pytorch", partial(generating_work, device, torch.float32)),
        ("generating bf16", "pytorch", partial(generating_work, device, torch.float32, autocast=True)),
        ("generating bf16", "pytorch, bf16 weights", partial(generating_work, device, torch.bfloat16)),
    ]

    has_their_code = find_spec("transformers") and find_spec("timm")
    return [Case("models", *work) for work in works if has_their_code or work[0] not in PRETRAINED]


def compiled_cases() -> list[Case]:
    """torch.compile within a CUDA graph. Each takes long to compile, so there are few."""
    works = {
        "main job": partial(main_job_work, "cuda", Form.ATOMIC),
        f"{MEDIUM} bf16": partial(step_work, MEDIUM, "cuda", "bf16"),
        f"{RESNET9} bf16": partial(image_work, RESNET9, "cuda", "bf16"),
        "gpt 6x384 bf16": partial(gpt_work, MEDIUM_GPT, "cuda", "bf16"),
    }
    return [
        Case("compiled", name, "pytorch graph, compiled", partial(work, graph=True, compiled=True))
        for name, work in works.items()
    ]


def all_cases(device: str) -> list[Case]:
    """Captures come last, as they are the likeliest to fail."""

    def main_job(variant: str, form: Form, graph: bool = False) -> Case:
        prepare = partial(main_job_work, device, form, graph)
        return Case("main_job", "main job", variant, prepare)

    cases = [Case("kernels", name, "pytorch", partial(prepare, device)) for name, prepare in KERNELS.items()]
    cases += step_cases(device, "pytorch", graph=False)
    cases += image_cases(device, "pytorch", graph=False)
    cases += transformer_cases(device, "pytorch", graph=False)
    cases += model_cases(device)
    cases.append(main_job("pytorch", Form.SPARSE))
    cases.append(main_job("pytorch, dense Adam", Form.ATOMIC))

    if device == "cpu":
        cases.append(Case("streaming", "shuffled streaming", "pytorch", streaming_work))
        cases.append(Case("embedding", "pooled 65,536 ids, SGD", "fbgemm", pooled_work))
        cases.append(Case("gpt2", "GPT-2 4x1024, memory", "pytorch", gpt2_memory_work))
        cases.append(Case("gpt2", "GPT-2 4x1024", "pytorch", gpt2_step_work))
    if device == "cuda":
        cases += step_cases(device, "pytorch graph", graph=True)
        cases += image_cases(device, "pytorch graph", graph=True)
        cases += transformer_cases(device, "pytorch graph", graph=True)
        cases.append(main_job("pytorch graph, index_select", Form.ATOMIC, graph=True))
        cases.append(main_job("pytorch graph, embedding_bag", Form.DENSE, graph=True))
        cases += compiled_cases()
        cases.append(Case("gpt2", "GPT-2 64x1024 bf16", "pytorch compiled", gpt2_compiled_work))
    return cases


def run_cases(cases: list[Case], device: str, path: Path) -> int:
    record: dict[str, Any] = {"results": [], "failures": []}
    if path.exists():
        record = json.loads(path.read_text())

    def save() -> None:
        record["remaining"] = len(cases) - len(record["results"] + record["failures"])
        path.write_text(json.dumps(record | {"pytorch": str(torch.__version__)}))

    for case in cases[len(record["results"] + record["failures"]) :]:
        # It counts as failed until it is done, in case the process dies or hangs.
        names = {"case": case.name, "variant": case.variant}
        record["failures"].append(names | {"error": "the process ended in this case"})
        save()

        try:
            torch.manual_seed(0)
            timing = measure(case.prepare(), device)
        except Exception as error:  # noqa: BLE001 (no failure may cost another case)
            record["failures"][-1]["error"] = traceback.format_exc()
            save()
            if "graph" in case.variant or "CUDA" in str(error):
                return 1
            continue

        record["failures"].pop()
        record["results"].append({**names, **timing})
        save()
        print(f"{case.name:36} {case.variant:28} {timing['median'] * 1e6:11.2f} us")
    return 1 if record["failures"] else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    groups = ["kernels", "steps", "main_job", "images", "streaming", "transformer", "embedding", "models"]
    parser.add_argument("groups", nargs="+", choices=[*groups, "gpt2", "compiled"])
    parser.add_argument("--device", choices=["cpu", "cuda"], required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path, required=True)
    options = parser.parse_args()

    if options.device == "cuda" and not torch.cuda.is_available():
        absent = f"PyTorch {torch.__version__} sees no GPU"
        options.json.write_text(json.dumps({"absent": absent}))
        return 0

    torch.set_num_threads(options.threads)
    cases = [case for case in all_cases(options.device) if case.group in options.groups]
    return run_cases(cases, options.device, options.json)


if __name__ == "__main__":
    sys.exit(main())
