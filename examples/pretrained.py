"""Value four simulated hospitals, one with shuffled labels, through a pretrained model with a new head.

images: ResNet-18 (timm/resnet18.a1_in1k) on scikit-learn's handwritten digits, enlarged to 224 by 224 pixels.
text: all-MiniLM-L6-v2 (sentence-transformers) on made-up triage notes.

The weights come from Hugging Face, and every layer is trainable. It needs `pip install '.[examples]'`.
"""

import argparse
import re
import resource
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.utils.data import Dataset, StackDataset, Subset
from transformers import AutoModelForSequenceClassification, AutoTokenizer, ResNetConfig, ResNetForImageClassification

import drdv_fl

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
# From timm's names for the layers to those of transformers, whose ResNet needs no torchvision.
RENAMED = [
    (r"^(conv|bn)1", r"embedder.embedder.\1"),
    (r"^layer(\d)\.(\d)", lambda m: f"encoder.stages.{int(m[1]) - 1}.layers.{m[2]}"),
    (r"(conv|bn)(\d)", lambda m: f"layer.{int(m[2]) - 1}.{m[1]}"),
    (r"downsample\.(\d)", lambda m: "shortcut." + ["conv", "bn"][int(m[1])]),
    (r"\.conv\.", ".convolution."),
    (r"\.bn\.", ".normalization."),
]
COMPLAINTS = [
    ["a mild cough", "an itchy rash", "a sprained ankle", "a runny nose", "a small cut", "a sore shoulder", "dry eyes"],
    ["crushing chest pain", "heavy bleeding", "a seizure", "severe breathlessness", "a drooping face", "a collapse"],
]


class Enlarged(Dataset):
    def __init__(self, images: np.ndarray, labels: np.ndarray) -> None:
        self.images, self.labels = torch.tensor(images / 8 - 1).float(), labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> tuple[Tensor, int]:
        image = nn.functional.interpolate(self.images[row][None, None], 224, mode="bilinear")
        return image[0].expand(3, -1, -1), self.labels[row]


def resnet() -> nn.Module:
    config = ResNetConfig(layer_type="basic", depths=[2] * 4, hidden_sizes=[64, 128, 256, 512], num_labels=2)
    net, weights = ResNetForImageClassification(config), {}
    for name, value in load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")).items():
        for pattern, replacement in RENAMED:
            name = re.sub(pattern, replacement, name)
        weights[name] = value
    net.resnet.load_state_dict({name: value for name, value in weights.items() if not name.startswith("fc.")})
    return net


def images(rows: int, spoil: Callable[[np.ndarray], np.ndarray]) -> tuple[Callable[[], nn.Module], Dataset, dict]:
    digits = load_digits()
    chosen = np.resize(np.random.default_rng(0).permutation(np.flatnonzero(digits.target < 4)), rows)
    return resnet, Enlarged(digits.images[chosen], spoil(digits.target[chosen] % 2)), {"batch_size": 64}


def text(rows: int, spoil: Callable[[np.ndarray], np.ndarray]) -> tuple[Callable[[], nn.Module], Dataset, dict]:
    generator = np.random.default_rng(0)
    urgent = generator.integers(2, size=rows)
    notes = [
        f"A {generator.integers(18, 95)}-year-old {generator.choice(['man', 'woman'])} came in with "
        f"{generator.choice(COMPLAINTS[kind])}, which began {generator.integers(2, 48)} hours ago."
        for kind in urgent
    ]
    tokens = AutoTokenizer.from_pretrained(ENCODER)(notes, padding=True, return_tensors="pt")
    keys = {"inputs": ["input_ids", "attention_mask"], "target": "urgent"}
    return (
        lambda: AutoModelForSequenceClassification.from_pretrained(ENCODER),
        StackDataset(**tokens, urgent=spoil(urgent)),
        keys,
    )


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["images", "text"])
    parser.add_argument("--rows", type=int, default=80, help="at each hospital")
    options = parser.parse_args()
    each = options.rows

    def spoil(labels: np.ndarray) -> np.ndarray:
        return np.concatenate([labels[:-each], np.random.default_rng(0).permutation(labels[-each:])])

    factory, data, settings = {"images": images, "text": text}[options.kind](4 * each, spoil)
    parties = {
        name: Subset(data, range(i * each, (i + 1) * each)) for i, name in enumerate(["A", "B", "C", "shuffled"])
    }
    torch.manual_seed(0)
    model = factory()
    before, start = peak_megabytes(), time.perf_counter()
    valuation = drdv_fl.value_parties(model, parties, **settings)
    for name, share in valuation.shares.items():
        print(f"{name:9} {share:6.1%}  {valuation.status[name]}")
    print(
        f"It took {time.perf_counter() - start:.0f} s, and {peak_megabytes() - before:,.0f} MB above the loaded model."
    )
