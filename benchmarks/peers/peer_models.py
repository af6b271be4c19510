"""The cases of bench_models in PyTorch: fused AdamW, and images in either layout."""

from collections.abc import Callable
from typing import Any

import torch
from peer_networks import Dcgan, Llama, LstmLanguageModel, UNet, Vae, trainer
from peer_pretrained import DistilGpt2, MiniLm, ResNet18
from peer_timing import Work
from torch import Tensor

PROMPT, GENERATED = 4, 16


def tokens(vocabulary: int, *shape: int) -> tuple[Tensor, Tensor]:
    return torch.randint(1, vocabulary, shape), torch.randint(1, vocabulary, shape)


def padded(vocabulary: int, batch: int, length: int) -> tuple[Tensor, Tensor]:
    is_word = torch.arange(length) < length - 2 * torch.arange(batch).unsqueeze(1)
    first, second = tokens(vocabulary, batch, length)
    return first * is_word, second * is_word


MODELS: dict[str, Callable[[], tuple[Any, Tensor, Tensor]]] = {
    "VAE": lambda: (Vae(784, 400, 20), torch.rand(128, 784), torch.randn(128, 20)),
    "DCGAN": lambda: (Dcgan(), torch.randn(16, 3, 64, 64), torch.randn(16, 100, 1, 1)),
    "LSTM, words": lambda: (LstmLanguageModel(10000, 200), *tokens(10000, 20, 35)),
    "LSTM, bytes": lambda: (LstmLanguageModel(256, 256), *tokens(256, 32, 100)),
    "U-Net": lambda: (UNet(32, 4), torch.randn(4, 3, 64, 64), torch.randint(0, 4, (4, 64, 64))),
    "Llama": lambda: (Llama(1024, 256, 704, 8, 2, 2), *tokens(1024, 8, 128)),
    "DistilGPT-2": lambda: (DistilGpt2(pretrained=False), *tokens(50257, 2, 128)),
    "MiniLM": lambda: (MiniLm(pretrained=False), *padded(30522, 8, 64)),
    "ResNet-18": lambda: (
        ResNet18(pretrained=False),
        torch.randn(4, 3, 224, 224),
        torch.randint(0, 1000, (4,)),
    ),
}
OF_IMAGES = ["DCGAN", "U-Net", "ResNet-18"]
PRETRAINED = ["DistilGPT-2", "MiniLM", "ResNet-18", "generating", "generating bf16"]


def model_work(name: str, device: str, channels_last: bool = False) -> Work:
    model, x, y = (part.to(device) for part in MODELS[name]())
    if channels_last:
        model, x = (
            model.to(memory_format=torch.channels_last),
            x.contiguous(memory_format=torch.channels_last),
        )

    step = trainer(model.train(), lr=1e-5)
    return Work(lambda: step(x, y))


def generating_work(device: str, weights: torch.dtype, autocast: bool = False) -> Work:
    model = DistilGpt2(pretrained=False).model.to(device, weights).eval()
    prompt = torch.randint(1, 50257, (1, PROMPT), device=device)

    @torch.no_grad()
    @torch.autocast(device, torch.bfloat16, autocast)
    def generate() -> None:
        ids, cache = prompt, None
        for _ in range(GENERATED):
            result = model(ids, past_key_values=cache, use_cache=True)
            ids, cache = result.logits[:, -1:].argmax(-1), result.past_key_values

    return Work(generate)
