"""The models of examples/models in PyTorch, under the same names. Each has `loss(x, y)`."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Vae(nn.Module):
    def __init__(self, pixels: int, hidden: int, latent: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(pixels, hidden), nn.ReLU(), nn.Linear(hidden, 2 * latent))
        self.decoder = nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, pixels))

    def loss(self, pixels: Tensor, noise: Tensor) -> Tensor:
        centre, log_variance = self.encoder(pixels).chunk(2, 1)
        logits = self.decoder(centre + noise * (0.5 * log_variance).exp())

        divergence = 0.5 * (log_variance.exp() + centre * centre - 1 - log_variance).sum(1)
        return (
            F.binary_cross_entropy_with_logits(logits, pixels, reduction="sum") / len(pixels)
            + divergence.mean()
        )


class Dcgan(nn.Module):
    def __init__(self, latent: int = 100, channels: int = 64, doublings: int = 4) -> None:
        super().__init__()
        widths = [3] + [channels << level for level in range(doublings)]
        self.generator = nn.Sequential(nn.ConvTranspose2d(latent, widths[-1], 4, bias=False))
        self.discriminator = nn.Sequential()

        for level in range(doublings, 0, -1):
            doubling = nn.ConvTranspose2d(widths[level], widths[level - 1], 4, 2, 1, bias=False)
            self.generator.extend([nn.BatchNorm2d(widths[level]), nn.ReLU(inplace=True), doubling])
        self.generator.append(nn.Tanh())

        for level in range(doublings):
            self.discriminator.append(nn.Conv2d(widths[level], widths[level + 1], 4, 2, 1, bias=False))
            self.discriminator.extend([nn.BatchNorm2d(widths[level + 1])] if level else [])
            self.discriminator.append(nn.LeakyReLU(0.2, inplace=True))
        self.discriminator.append(nn.Conv2d(widths[-1], 1, 4, bias=False))

    def loss(self, images: Tensor, is_real: bool) -> Tensor:
        logits = self.discriminator(images)
        return F.binary_cross_entropy_with_logits(logits, torch.full_like(logits, is_real))


class LstmLanguageModel(nn.Module):
    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.lstm = nn.LSTM(width, width, 2, batch_first=True)
        self.head = nn.Linear(width, vocabulary)

    def loss(self, ids: Tensor, next_ids: Tensor) -> Tensor:
        return token_loss(self.head(self.lstm(self.words(ids))[0]), next_ids)


class UNet(nn.Module):
    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()

        def half(inputs: int, outputs: int) -> list[nn.Module]:
            return [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.GroupNorm(2, outputs), nn.SiLU()]

        def blocks(*sizes: tuple[int, int]) -> nn.ModuleList:
            return nn.ModuleList(nn.Sequential(*half(a, b), *half(b, b)) for a, b in sizes)

        self.down = blocks((3, channels), (channels, 2 * channels), (2 * channels, 4 * channels))
        self.up = blocks((6 * channels, 2 * channels), (3 * channels, channels))
        self.head = nn.Conv2d(channels, classes, 1)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(F.max_pool2d(skips[-1], 2) if skips else images))

        x = skips.pop()
        for level in self.up:
            x = level(torch.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), skips.pop()], 1))
        return F.cross_entropy(self.head(x), labels)


def rotary(x: Tensor, positions: Tensor, base: float = 10000) -> Tensor:
    half = x.size(-1) // 2
    angles = positions.unsqueeze(-1) * (1 / base ** (torch.arange(half, device=x.device) / half))
    cosines, sines = angles.cos(), angles.sin()

    first, second = x.chunk(2, -1)
    return torch.cat([first * cosines - second * sines, second * cosines + first * sines], -1)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, hidden: int, heads: int, key_heads: int) -> None:
        super().__init__()
        self.head_width = width // heads
        self.attention_norm, self.mlp_norm = (nn.RMSNorm(width, 1e-5) for _ in range(2))
        self.query, self.out = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.key, self.value = (nn.Linear(width, key_heads * self.head_width, bias=False) for _ in range(2))
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        normed, positions = self.attention_norm(x), torch.arange(x.size(1), device=x.device)
        query, key, value = (
            layer(normed).unflatten(2, (-1, self.head_width)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(
            rotary(query, positions), rotary(key, positions), value, is_causal=True, enable_gqa=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))

        normed = self.mlp_norm(x)
        return x + self.down(F.silu(self.gate(normed)) * self.up(normed))


class Llama(nn.Module):
    def __init__(
        self, vocabulary: int, width: int, hidden: int, heads: int, key_heads: int, layers: int
    ) -> None:
        super().__init__()
        self.words = nn.Embedding(vocabulary, width)
        self.blocks = nn.Sequential(*(LlamaBlock(width, hidden, heads, key_heads) for _ in range(layers)))
        self.norm = nn.RMSNorm(width, 1e-5)
        self.head = nn.Linear(width, vocabulary, bias=False)

    def loss(self, ids: Tensor, next_ids: Tensor) -> Tensor:
        return token_loss(self.head(self.norm(self.blocks(self.words(ids)))), next_ids)


def token_loss(logits: Tensor, next_ids: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1), next_ids.flatten())


def trainer(model: Any, **adam: Any) -> Callable[[Tensor, Tensor], Tensor]:
    """The steps of examples/models/trainers.h."""
    parts = [model.discriminator, model.generator] if isinstance(model, Dcgan) else [model]
    optimizers = [torch.optim.AdamW(part.parameters(), fused=True, **adam) for part in parts]

    def descend(part: int, loss: Tensor) -> Tensor:
        optimizers[part].zero_grad()
        loss.backward()
        optimizers[part].step()
        return loss.detach()

    def adversarial_step(images: Tensor, noise: Tensor) -> Tensor:
        fakes = model.generator(noise)
        of_discriminator = descend(0, model.loss(images, True) + model.loss(fakes.detach(), False))

        model.discriminator.requires_grad_(False)
        of_generator = descend(1, model.loss(fakes, True))
        model.discriminator.requires_grad_(True)
        return of_discriminator + of_generator

    return adversarial_step if isinstance(model, Dcgan) else lambda x, y: descend(0, model.loss(x, y))
