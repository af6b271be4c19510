"""The models of examples/models/pretrained, as transformers and timm build them, without dropout."""

from typing import Any

import torch
import torch.nn.functional as F
from peer_networks import token_loss
from torch import Tensor, nn


class Gpt2(nn.Module):
    source = "openai-community/gpt2"
    layers = 12

    def __init__(self, pretrained: bool) -> None:
        from transformers import GPT2Config, GPT2LMHeadModel

        super().__init__()
        options: dict[str, Any] = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
        options["n_layer"] = self.layers

        if pretrained:
            self.model = GPT2LMHeadModel.from_pretrained(self.source, **options)
        else:
            # The same GELU as one op, where the default spells it out in several.
            self.model = GPT2LMHeadModel(GPT2Config(activation_function="gelu_pytorch_tanh", **options))

    def forward(self, ids: Tensor) -> Tensor:
        return self.model(ids, use_cache=False).logits

    def loss(self, ids: Tensor, next_ids: Tensor) -> Tensor:
        return token_loss(self(ids), next_ids)


class DistilGpt2(Gpt2):
    source = "distilbert/distilgpt2"
    layers = 6


class MiniLm(nn.Module):
    source = "sentence-transformers/all-MiniLM-L6-v2"

    def __init__(self, pretrained: bool) -> None:
        from transformers import BertConfig, BertModel

        super().__init__()
        options: dict[str, Any] = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
        if pretrained:
            self.model = BertModel.from_pretrained(self.source, add_pooling_layer=False, **options)
        else:
            config = BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536, **options)
            self.model = BertModel(config, add_pooling_layer=False)

    def forward(self, ids: Tensor) -> Tensor:
        is_word = ids != 0
        states = self.model(ids, attention_mask=is_word).last_hidden_state
        return F.normalize((states * is_word.unsqueeze(2)).sum(1) / is_word.sum(1, keepdim=True))

    def loss(self, ids: Tensor, partners: Tensor) -> Tensor:
        return F.cross_entropy(20 * self(ids) @ self(partners).T, torch.arange(len(ids), device=ids.device))


class ResNet18(nn.Module):
    source = "timm/resnet18.a1_in1k"

    def __init__(self, pretrained: bool) -> None:
        import timm

        super().__init__()
        self.model = timm.create_model("resnet18.a1_in1k", pretrained=pretrained)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self(images), labels)
