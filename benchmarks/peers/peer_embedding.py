"""The pooled step of bench_embedding in FBGEMM's table-batched embedding bags, which TorchRec runs on."""

from itertools import cycle

import torch
from peer_timing import Work
from torch.testing import assert_close

ROWS = 1_000_000
WIDTH = 128
BAGS = 8192
BAG_LENGTH = 8
LR = 0.01


def power_law_ids() -> torch.Tensor:
    exponent = 1 - 1.05
    uniform = torch.rand(BAGS * BAG_LENGTH, dtype=torch.float64)
    return ((1 + uniform * (ROWS**exponent - 1)) ** (1 / exponent)).long() * 2654435761 % ROWS


def pooled_work() -> Work:
    # Imported here, since the other peers need only PyTorch.
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

    bags = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(ROWS, WIDTH, fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU)],
        optimizer=fbgemm.OptimType.EXACT_SGD,
        learning_rate=LR,
        pooling_mode=fbgemm.PoolingMode.SUM,
    )
    table = bags.split_embedding_weights()[0].normal_()
    grad = torch.randn(BAGS, WIDTH)
    offsets = torch.arange(BAGS + 1) * BAG_LENGTH
    batches = cycle([power_law_ids() for _ in range(16)])

    def step(ids: torch.Tensor) -> None:
        bags(ids, offsets).backward(grad)

    # Backward applies the update, and says nothing if it does not.
    ids = next(batches)
    before = table[ids[0]].clone()
    step(ids)

    uses = (ids == ids[0]).view(BAGS, BAG_LENGTH).sum(1).float()
    assert_close(before - table[ids[0]], LR * (uses @ grad), rtol=1e-3, atol=1e-5)
    return Work(lambda: step(next(batches)))
