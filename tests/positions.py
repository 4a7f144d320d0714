"""Small models and made-up rows with a label for each position."""

import torch
from torch import nn

from drdv_fl.numerics.randomness import seeded


def segmenter(axes=2, outputs=2):
    conv = getattr(nn, f"Conv{axes}d")
    down = [conv(1, 6, 3, padding=1), nn.ReLU(), conv(6, 6, 3, stride=2, padding=1), nn.ReLU()]
    return nn.Sequential(*down, conv(6, 6, 1), nn.Upsample(scale_factor=2), conv(6, outputs, 3, padding=1))


def scans(count, seed=0, axes=2, side=16):
    with seeded(seed):
        grid = torch.stack(torch.meshgrid(*[torch.arange(side)] * axes, indexing="ij"), dim=-1)
        masks = (grid - side * torch.rand(count, *[1] * axes, axes)).norm(dim=-1) < side / 4
        return (masks + 0.5 * torch.randn(masks.shape))[:, None], masks.long()


class Language(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Embedding(64, 32), nn.Tanh(), nn.Linear(32, 64))

    def forward(self, input_ids, attention_mask=None):
        return {"logits": self.layers(input_ids)}


def texts(count, seed=0):
    """Two of the 64 tokens can follow each one."""
    with seeded(seed):
        tokens = [torch.randint(64, (count,))]
        for _ in range(12):
            low = (3 * tokens[-1] + 1) % 32
            tokens.append(torch.where(torch.rand(count) < 0.5, low, 63 - low))
    return torch.stack(tokens[:-1], 1), torch.stack(tokens[1:], 1)
