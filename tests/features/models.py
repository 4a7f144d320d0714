"""A small model of each kind. All take rows of six numbers."""

import torch
from torch import nn
from torch.nn import Flatten, Linear, Sequential, Tanh, Unflatten


class Custom(nn.Module):
    def __init__(self, run, **layers):
        super().__init__()
        self.run = run
        self.layers = nn.ModuleDict(layers)

    def forward(self, x):
        return self.run(self.layers, x)


class Doubled(Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def tokens(x):
    return (3 * x.abs()).long() % 7


def image(shape, *layers):
    return Sequential(
        Linear(6, torch.Size(shape).numel()), Unflatten(1, shape), *layers, Tanh(), Flatten(), nn.LazyLinear(2)
    )


def tied():
    model = Sequential(Linear(6, 6), Tanh(), Linear(6, 6))
    model[2].weight = model[0].weight
    return model


def tied_embedding():
    table = nn.Embedding(7, 4)
    return Custom(lambda m, x: m.table(tokens(x)).mean(1).tanh() @ m.table.weight.T, table=table)


def frozen():
    model = Sequential(Linear(6, 6), Tanh(), Linear(6, 2))
    model[0].weight.requires_grad_(False)
    return model


def recurrent(kind, **settings):
    layer = kind(2, 4, 2, batch_first=True, **settings)
    return Custom(lambda m, x: m.head(m.layer(x.view(-1, 3, 2))[0][:, -1, :4]), layer=layer, head=Linear(4, 2))


def encoder():
    def run(m, x):
        embedded = m.words(tokens(x)) + m.places(torch.arange(6, device=x.device)[None])
        first = m.extra["first"].expand(len(x), -1, -1)
        return m.head(m.layer(torch.cat([first, embedded], dim=1) + m.extra["shift"])[:, 0] * m.extra["scale"])

    extra = nn.ParameterDict({"first": torch.randn(1, 1, 8), "shift": torch.randn(1, 7, 8), "scale": torch.randn(8)})
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return Custom(
        run,
        words=nn.Embedding(7, 8, padding_idx=0),
        places=nn.Embedding(6, 8),
        layer=layer,
        extra=extra,
        head=Linear(8, 2),
    )


def cross_attention(m, x):
    steps = x.view(-1, 3, 2)
    return m.attend(steps[:, :1], steps, steps)[0][:, 0]


def untransposed():
    def run(m, x):
        hidden = torch.addmm(m.own["bias"], x, m.own["first"]).tanh()
        return hidden @ m.own["second"]

    own = nn.ParameterDict({"bias": torch.randn(4), "first": torch.randn(6, 4) / 3, "second": torch.randn(4, 2)})
    return Custom(run, own=own)


def scaled():
    own = nn.ParameterDict({"before": torch.randn(6), "after": torch.randn(6)})
    return Custom(lambda m, x: m.head((m.own["before"] * x).tanh() * m.own["after"]), own=own, head=Linear(6, 1))


def single_index(m, x):
    return m.head((x + m.table(torch.ones((), dtype=torch.long, device=x.device))).tanh())


def sorts_rows(m, x):
    order = x[:, 0].argsort()
    return m.a(x[order]).tanh()[order.argsort()]


def routes_rows(m, x):
    left = x[:, 0] > 0
    out = x.new_zeros(len(x), 2)
    out[left] = m.a(x[left])
    out[~left] = m.b(x[~left])
    return out.tanh()


MODELS = {
    "mlp": lambda: Sequential(Linear(6, 40), nn.ReLU(), Linear(40, 30), nn.ReLU(), Linear(30, 3)),
    "in-place": lambda: Sequential(nn.SiLU(True), Linear(6, 9, bias=False), nn.ReLU(True), Linear(9, 1)),
    "norm": lambda: Sequential(Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.LayerNorm(8), Linear(8, 2)),
    "image norms": lambda: image((4, 3, 3), nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.LayerNorm([3, 3])),
    "group norm": lambda: image((2, 4, 3), nn.Conv2d(2, 6, 2), nn.GroupNorm(3, 6)),
    "conv1d": lambda: image((2, 9), nn.Conv1d(2, 3, 3, dilation=2, padding=1)),
    "conv2d": lambda: image(
        (2, 6, 5), nn.Conv2d(2, 9, 3, (2, 1), (1, 0)), nn.ReLU(True), nn.Conv2d(9, 8, 3, bias=False)
    ),
    "conv3d": lambda: image((8, 3, 4, 3), nn.Conv3d(8, 2, 2, stride=(1, 2, 1)), nn.Conv3d(2, 2, 1)),
    "grouped": lambda: image((4, 5, 5), nn.Conv2d(4, 6, 3, groups=2, padding="same", padding_mode="reflect")),
    "transposed": lambda: image((2, 3, 3), nn.ConvTranspose2d(2, 3, 3, stride=2, padding=1, output_padding=1)),
    "viewed": lambda: Custom(
        lambda m, x: m.b(m.a(x.view(-1, 1, 2, 3)).view(len(x), -1)), a=nn.Conv2d(1, 3, 2), b=Linear(6, 1)
    ),
    "sequence": lambda: Sequential(Unflatten(1, (2, 3)), Linear(3, 40), Tanh(), Linear(40, 4), Flatten(), Linear(8, 2)),
    "embedding": lambda: Custom(lambda m, x: m.b(m.a(tokens(x)).flatten(1)), a=nn.Embedding(7, 3), b=Linear(18, 1)),
    "single index": lambda: Custom(single_index, table=nn.Embedding(3, 6), head=Linear(6, 1)),
    "attention": encoder,
    "untransposed": untransposed,
    "scaled": scaled,
    "subclass": lambda: Sequential(Doubled(6, 4), Tanh(), Linear(4, 2)),
    "reused": lambda: Custom(lambda m, x: m.a(m.a(x).tanh()), a=Linear(6, 6)),
    "unused": lambda: Custom(lambda m, x: m.a(x).squeeze(), a=Linear(6, 1), b=Linear(2, 2)),
    "tied": tied,
    "tied embedding": tied_embedding,
    "frozen": frozen,
    "gru": lambda: recurrent(nn.GRU),
    "lstm": lambda: recurrent(nn.LSTM, bidirectional=True),
    "cross-attention": lambda: Custom(cross_attention, attend=nn.MultiheadAttention(2, 1, batch_first=True)),
    "weight norm": lambda: Sequential(nn.utils.parametrizations.weight_norm(Linear(6, 3)), nn.PReLU(), Linear(3, 1)),
    "batch statistics": lambda: image(
        (4, 3, 3), nn.BatchNorm2d(4, track_running_stats=False), nn.InstanceNorm2d(4, affine=True)
    ),
    "mixes rows": lambda: Custom(lambda m, x: m.b(m.a(x) + m.a(x).mean(0)), a=Linear(6, 3), b=Linear(3, 1)),
    "sorts rows": lambda: Custom(sorts_rows, a=Linear(6, 2)),
    "routes rows": lambda: Custom(routes_rows, a=Linear(6, 2), b=Linear(6, 2)),
}
# From the LSTM on, some parameter of each model takes the general route.
FALLS_BACK = set(list(MODELS)[list(MODELS).index("lstm") :])


def example(name, seed, count):
    """A model in float64 with no weight or running mean at its starting value, and its rows."""
    torch.manual_seed(seed)
    model = MODELS[name]().double()
    X = torch.randn(count, 6, dtype=torch.float64)
    with torch.no_grad():
        model(torch.randn(8, 6, dtype=torch.float64))
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return model, X
