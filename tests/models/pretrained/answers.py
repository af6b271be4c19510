"""Writes, for each public model, its output, five losses of fine-tuning, its output then, and where its file is."""

import sys

import torch
from huggingface_hub import hf_hub_download
from peer_networks import trainer
from peer_pretrained import DistilGpt2, Gpt2, MiniLm, ResNet18
from safetensors.torch import save_file
from transformers import AutoTokenizer

SENTENCES = [
    "A man is eating.",
    "Two dogs run across a field of tall wet grass.",
    "It rains.",
    "She plays the violin on a stage.",
]
PARTNERS = [
    "The markets fell sharply today.",
    "Someone has lunch.",
    "A concert.",
    "Animals are outside, and they are not sitting still.",
]


def write_answers(kind, x, y, dtype=torch.float32):
    model = kind(pretrained=True).to(dtype)

    def output():
        with torch.no_grad():
            return model.eval()(x).contiguous()

    tensors = {"x": x.clone(), "y": y.clone(), "before": output()}
    step = trainer(model.train(), lr=2e-5, eps=1e-6)
    tensors |= {"losses": torch.stack([step(x, y) for _ in range(5)]), "after": output()}

    weights = hf_hub_download(kind.source, "model.safetensors")
    save_file(tensors, f"{sys.argv[1]}/{kind.__name__}.safetensors", {"weights": weights})


if __name__ == "__main__":
    torch.manual_seed(0)

    ids = torch.tensor(
        AutoTokenizer.from_pretrained(DistilGpt2.source)(" ".join(SENTENCES + PARTNERS)).input_ids
    )
    x, y = ids[:40].view(2, 20), ids[1:41].view(2, 20)
    write_answers(DistilGpt2, x, y)

    # In float32, five steps shift PyTorch's logits of a position by up to 0.08 from those in float64.
    write_answers(Gpt2, x, y, torch.float64)

    tokenizer = AutoTokenizer.from_pretrained(MiniLm.source)
    write_answers(
        MiniLm,
        *(tokenizer(texts, padding=True, return_tensors="pt").input_ids for texts in (SENTENCES, PARTNERS)),
    )

    write_answers(ResNet18, torch.randn(4, 3, 128, 128), torch.randint(0, 1000, (4,)))
