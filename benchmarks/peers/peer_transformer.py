"""The cases of bench_transformer in PyTorch, with its fused attention and optimizer."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from peer_timing import Work, arithmetic, training_work
from torch import nn


class Size(NamedTuple):
    layers: int
    width: int
    heads: int
    context: int
    batch: int
    vocabulary: int = 256
    gelu: str = "none"


SMALL_GPT = Size(layers=4, width=128, heads=4, context=128, batch=8)
MEDIUM_GPT = Size(layers=6, width=384, heads=6, context=256, batch=32)


class Layer(nn.Module):
    """nn.TransformerEncoderLayer, without its copies between layouts."""

    def __init__(self, width: int, heads: int, gelu: str) -> None:
        super().__init__()
        self.heads, self.gelu = heads, gelu
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.in_proj, self.out_proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.linear1, self.linear2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.in_proj(self.norm1(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=True)

        x = x + self.out_proj(attended.transpose(1, 2).flatten(2))
        return x + self.linear2(F.gelu(self.linear1(self.norm2(x)), approximate=self.gelu))


class Gpt(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.tokens = nn.Embedding(size.vocabulary, size.width)
        self.positions = nn.Parameter(torch.empty(size.context, size.width))
        self.layers = nn.Sequential(*(Layer(size.width, size.heads, size.gelu) for _ in range(size.layers)))
        self.norm = nn.LayerNorm(size.width)

        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.tokens(ids) + self.positions[: ids.size(1)]
        return F.linear(self.norm(self.layers(x)), self.tokens.weight)


def gpt_trainer(
    size: Size, device: str, precision: str, graph: bool = False, compiled: bool = False, lr: float = 1e-3
) -> Callable[[torch.Tensor], torch.Tensor]:
    """What it returns makes a step on ids [batch, length + 1], and gives the loss."""
    autocast = arithmetic(device, precision)
    model = Gpt(size).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr, fused=True, capturable=graph)

    @torch.compile(disable=not compiled)
    def loss_of(text: torch.Tensor) -> torch.Tensor:
        return F.cross_entropy(model(text[:, :-1]).flatten(0, 1), text[:, 1:].flatten())

    def train(text: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        with autocast:
            loss = loss_of(text)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return train


def gpt_work(size: Size, device: str, precision: str, graph: bool, compiled: bool = False) -> Work:
    train = gpt_trainer(size, device, precision, graph, compiled)
    texts = [torch.randint(0, 64, (size.batch, size.context + 1), device=device) for _ in range(16)]
    return training_work(train, itertools.cycle(texts), graph)


def attention_work(device: str, precision: str) -> Work:
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    *inputs, grad = (torch.randn(8, 12, 1024, 64, dtype=dtype, device=device) for _ in range(4))
    query, key, value = (each.requires_grad_() for each in inputs)

    def attend() -> tuple[torch.Tensor, ...]:
        out = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        return torch.autograd.grad(out, inputs, grad)

    # Each query's weights add up to 1, so the values' gradients add up to the result's.
    torch.testing.assert_close(attend()[2].float().sum(2), grad.float().sum(2), rtol=0.02, atol=0.5)
    return Work(attend)
