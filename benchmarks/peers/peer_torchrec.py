"""click_model in TorchRec, on two ranks over Gloo. The log is parsed and cut into batches before the clock starts."""

import argparse
import json
import os
import tempfile
import time
import zlib
from pathlib import Path

import torch
from torch import Tensor, distributed, nn
from torch.distributed.optim import _apply_optimizer_in_backward
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig, KeyedJaggedTensor
from torchrec.distributed import DistributedModelParallel
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, ParameterConstraints, Topology
from torchrec.models.dlrm import DLRM
from torchrec.optim import RowWiseAdagrad

RANKS = 2
ROWS, WIDTH = 50_000, 16
LR, EPS = 0.05, 0.1
NAMES = [f"c{column}" for column in range(26)]

Batch = tuple[Tensor, Tensor, KeyedJaggedTensor]


def read_log(path: Path) -> list[Tensor]:
    rows = [line.rstrip("\n").split("\t") for line in path.open()]
    return [
        torch.tensor([float(row[0]) for row in rows]),
        torch.tensor([[float(cell or 0) for cell in row[1:14]] for row in rows]),
        torch.tensor([[zlib.crc32(cell.encode()) % ROWS for cell in row[14:]] for row in rows]),
    ]


def batches_of(log: list[Tensor], rows: Tensor, size: int) -> list[Batch]:
    """This rank's part of each whole batch."""
    batches = []
    for all_rows in rows[: len(rows) // size * size].split(size):
        clicks, counts, ids = (field[all_rows.chunk(RANKS)[distributed.get_rank()]] for field in log)
        lengths = torch.ones(ids.numel(), dtype=torch.int32)
        batches.append((clicks, counts, KeyedJaggedTensor.from_lengths_sync(NAMES, ids.T.flatten(), lengths)))
    return batches


def sharded_model(batch: int) -> nn.Module:
    """Each table whole on one owner, with the optimizer fused into its backward."""
    tables = [
        EmbeddingBagConfig(
            ROWS, WIDTH, name, feature_names=[name], weight_init_min=-0.0173, weight_init_max=0.0173
        )
        for name in NAMES
    ]
    model = DLRM(EmbeddingBagCollection(tables, device=torch.device("meta")), 13, [64, WIDTH], [128, 1])
    _apply_optimizer_in_backward(RowWiseAdagrad, model.sparse_arch.parameters(), {"lr": LR, "eps": EPS})

    whole = ParameterConstraints(sharding_types=["table_wise"], compute_kernels=["fused"])
    planner = EmbeddingShardingPlanner(
        Topology(RANKS, "cpu"), batch // RANKS, constraints=dict.fromkeys(NAMES, whole)
    )

    sharders = [EmbeddingBagCollectionSharder()]
    plan = planner.collective_plan(model, sharders, distributed.group.WORLD)
    return DistributedModelParallel(model, device=torch.device("cpu"), plan=plan, sharders=sharders)


def logits_of(model: nn.Module, batch: Batch) -> Tensor:
    return model(batch[1].relu().log1p(), batch[2]).squeeze(1)


def auc_of(scores: Tensor, clicks: Tensor) -> float:
    negatives = scores[clicks == 0].sort().values
    return torch.searchsorted(negatives, scores[clicks == 1]).double().mean().item() / len(negatives)


def run_rank(rank: int, store: str, log: list[Tensor], options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    distributed.init_process_group("gloo", store, rank=rank, world_size=RANKS)

    rows = torch.randperm(len(log[0]))
    held_out, training = (
        batches_of(log, part, options.batch) for part in rows.tensor_split([len(rows) // 10])
    )

    model = sharded_model(options.batch)
    layers = [value for name, value in model.named_parameters() if "sparse_arch" not in name]
    adam = torch.optim.Adam(layers, LR / 25, fused=True)

    def step(batch: Batch) -> None:
        adam.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits_of(model, batch), batch[0]).backward()
        adam.step()

    step(training[0])
    start = time.perf_counter()
    for batch in training * options.epochs:
        step(batch)
    rate = len(training) * options.epochs / (time.perf_counter() - start)

    with torch.no_grad():
        scores = torch.cat([logits_of(model, batch) for batch in held_out])
    if rank == 0:
        auc = auc_of(scores, torch.cat([batch[0] for batch in held_out]))
        options.report.write_text(json.dumps({"steps_per_second": rate, "auc": auc}))
    distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--report", type=Path, required=True)
    options = parser.parse_args()

    torch.set_num_threads(1)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"

    with tempfile.TemporaryDirectory() as folder:
        arguments = (f"file://{folder}/store", read_log(options.data), options)
        torch.multiprocessing.start_processes(run_rank, arguments, RANKS, start_method="fork")


if __name__ == "__main__":
    main()
