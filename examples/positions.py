"""Value four simulated hospitals whose labels are masks or next tokens, and show what spoiling them earns.

masks: a small U-Net, on made-up scans with bright lesions among bright vessels.
volumes: the same in three dimensions.
tokens: distilgpt2 (from Hugging Face), on the docstrings of Python's own library. It needs `pip install '.[examples]'`.
"""

import argparse
import ast
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

import drdv_fl

Rows = tuple[Tensor, Tensor]
TOKENS = 48


class UNet(nn.Module):
    def __init__(self, axes: int, width: int = 16) -> None:
        super().__init__()
        conv, norm = (nn.Conv2d, nn.BatchNorm2d) if axes == 2 else (nn.Conv3d, nn.BatchNorm3d)

        def block(inputs: int, outputs: int) -> nn.Module:
            layers = [conv(inputs, outputs, 3, padding=1), norm(outputs), nn.ReLU()]
            return nn.Sequential(*layers, conv(outputs, outputs, 3, padding=1), norm(outputs), nn.ReLU())

        self.pool = nn.MaxPool2d(2) if axes == 2 else nn.MaxPool3d(2)
        self.down = nn.ModuleList([block(1, width), block(width, 2 * width)])
        self.bottom = block(2 * width, 4 * width)
        self.up = nn.ModuleList([block(6 * width, 2 * width), block(3 * width, width)])
        self.head = conv(width, 2, 1)

    def forward(self, x: Tensor) -> Tensor:
        skipped = []
        for block in self.down:
            skipped.append(block(x))
            x = self.pool(skipped[-1])
        x = self.bottom(x)
        for block in self.up:
            x = block(torch.cat([nn.functional.interpolate(x, scale_factor=2), skipped.pop()], dim=1))
        return self.head(x)


def scans(rows: int, axes: int, side: int) -> Rows:
    grid = torch.stack(torch.meshgrid(*[torch.linspace(0, 1, side)] * axes, indexing="ij"), dim=-1)
    each = (rows, *[1] * axes)
    lesions = (grid - torch.rand(*each, axes)).norm(dim=-1) < 0.08 + 0.14 * torch.rand(each)
    vessels = ((grid - torch.rand(*each, axes)) * torch.randn(*each, axes)).sum(-1).abs() < 0.03
    images = (lesions | vessels) * (0.5 + torch.rand(each)) + 0.6 * torch.randn(lesions.shape)
    return images[:, None], lesions.long()


def documents(rows: int) -> tuple[nn.Module, Rows]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_bytes())))
    texts = {ast.get_docstring(node) or "" for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    encoded = tokenizer([" ".join(text.split()) for text in sorted(texts)], max_length=TOKENS + 1, truncation=True)
    tokens = torch.tensor([ids for ids in encoded["input_ids"] if len(ids) > TOKENS]).unique(dim=0)
    tokens = tokens[torch.randperm(len(tokens))[:rows]]
    return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2"), (tokens[:, :-1], tokens[:, 1:])


def carelessly_drawn(masks: Tensor) -> Tensor:
    """Each mask is grown by a margin of its own, and one in five is forgotten."""
    grow = nn.functional.max_pool2d if masks.ndim == 3 else nn.functional.max_pool3d
    margins = torch.randint(masks.shape[-1] // 8 + 1, (len(masks),)).tolist()
    grown = [grow(mask[None].float(), 2 * x + 1, 1, x)[0] for mask, x in zip(masks, margins, strict=True)]
    return torch.stack(grown).long() * (torch.rand(len(masks), *[1] * (masks.ndim - 1)) > 0.2)


def plain_passes(model: nn.Module, X: Tensor) -> float:
    """The seconds of one forward and backward pass over `X`."""
    start = time.perf_counter()
    for batch in X.split(16):
        output = model.eval()(batch)
        getattr(output, "logits", output).sum().backward()
    model.zero_grad()
    return time.perf_counter() - start


def main(kind: str, unit: int) -> None:
    torch.manual_seed(0)
    sizes = {"A": unit, "B": 2 * unit, "C": 3 * unit, "D": 2 * unit}
    model: nn.Module | Callable[[], nn.Module]
    if kind == "tokens":
        model, data = documents(sum(sizes.values()))
    else:
        axes, side = (2, 64) if kind == "masks" else (3, 24)
        model, data = partial(UNet, axes), scans(sum(sizes.values()), axes, side)
    parties = dict(zip(sizes, zip(*(part.split(list(sizes.values())) for part in data), strict=True), strict=True))

    start = time.perf_counter()
    honest = drdv_fl.value_parties(model, parties)
    seconds = time.perf_counter() - start
    one_pass = plain_passes(model if isinstance(model, nn.Module) else model(), parties["A"][0]) * len(data[0]) / unit
    print(f"The valuation took {seconds:.1f} s, which is {seconds / one_pass:.1f} plain passes over all the rows.")
    for name, share in honest.shares.items():
        print(
            f"{name}: {share:.1%} of the pot for {honest.neutral_shares[name]:.1%} of the patients", honest.status[name]
        )
    reseeded = drdv_fl.value_parties(model, parties, seed=1).shares
    print(f"Another seed moves {sum(abs(reseeded[name] - honest.shares[name]) for name in sizes) / 2:.1%} of the pot.")

    X, y = parties.pop("D")
    acts = {
        "withholds half": {"D": (X[::2], y[::2])},
        "poses as three": {f"D{part}": (X[part::3], y[part::3]) for part in range(3)},
        "shuffles its labels among its rows": {"D": (X, y[torch.randperm(len(y))])},
    }
    if kind != "tokens":
        acts["shifts its masks by a twelfth of the side"] = {"D": (X, y.roll(y.shape[-1] // 12, dims=-1))}
        acts["draws its masks carelessly"] = {"D": (X, carelessly_drawn(y))}
    for act, own in acts.items():
        valuation = drdv_fl.value_parties(model, parties | own)
        ratio = sum(valuation.shares[name] for name in own) / honest.shares["D"]
        print(f"If D {act}, it gets {ratio:.2f} times as much.", *{valuation.status[name] for name in own})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["masks", "volumes", "tokens"])
    parser.add_argument("--rows", type=int, default=40, help="at the smallest hospital")
    options = parser.parse_args()
    main(options.kind, options.rows)
