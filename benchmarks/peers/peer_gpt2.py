"""The cases of bench_gpt2 in PyTorch, with its fused attention and optimizer."""

from functools import cache, partial

import torch
from peer_timing import Step, Work, checked_training
from peer_transformer import Size, gpt_trainer

ON_CPU = Size(layers=12, width=768, heads=12, context=1024, batch=4, vocabulary=50257, gelu="tanh")

# A vocabulary that is a multiple of 128 gives PyTorch its faster kernels.
ON_GPU = ON_CPU._replace(batch=64, vocabulary=50304)


@cache
def eager_step(size: Size) -> Step:
    train = gpt_trainer(size, "cpu", "float32", lr=1e-4)
    ids = torch.randint(0, size.vocabulary, (size.batch, size.context + 1))

    # On a few tokens, which is quick and also makes the gradients and Adam's state.
    first, last = (train(ids[:1, :9]).item() for _ in range(2))
    if not last < first:
        raise RuntimeError(f"the loss went from {first} to {last}, and did not fall")
    return partial(train, ids)


def gpt2_memory_work(size: Size = ON_CPU) -> Work:
    return Work(eager_step(size), is_memory=True)


def gpt2_step_work(size: Size = ON_CPU) -> Work:
    """The step whose memory was measured has warmed it up."""
    return Work(eager_step(size), is_slow=True)


def gpt2_compiled_work(size: Size = ON_GPU, device: str = "cuda") -> Work:
    train = gpt_trainer(size, device, "bf16", compiled=True, lr=1e-4)
    ids = torch.randint(0, size.vocabulary, (size.batch, size.context + 1), device=device)
    return checked_training(partial(train, ids))
