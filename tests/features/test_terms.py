import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from drdv_fl import ntk
from drdv_fl.features.sketch import Sketch
from drdv_fl.features.terms import Convolved, Dense
from tests import brute_force

LAYOUTS = st.sampled_from([torch.contiguous_format, torch.channels_last])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@settings(max_examples=200)
@given(
    rows=st.integers(1, 5),
    channels=st.tuples(*[st.sampled_from([1, 2, 3, 9, 16])] * 2),
    groups=st.integers(1, 3),
    extent=pairs(1, 24),
    geometry=st.tuples(pairs(1, 4), pairs(1, 2), pairs(0, 2), pairs(1, 2)),
    layouts=st.tuples(LAYOUTS, LAYOUTS),
    cached=st.sampled_from([1, 5000, 2**21]),
)
def test_a_convolutions_gradients_and_their_sketch_equal_autograd_in_any_layout(
    rows, channels, groups, extent, geometry, layouts, cached
):
    kernel, _, padding, dilation = geometry
    assume(all(n + 2 * p > (k - 1) * d for n, k, p, d in zip(extent, kernel, padding, dilation, strict=True)))
    torch.manual_seed(0)
    layer = nn.Conv2d(groups * channels[0], groups * channels[1], *geometry, groups, dtype=torch.float64)
    X = torch.randn(rows, layer.in_channels, *extent, dtype=torch.float64)
    above = torch.randn_like(layer(X))
    slow = torch.cat(
        [torch.autograd.grad(layer(x[None]), layer.weight, g[None])[0] for x, g in zip(X, above, strict=True)]
    )
    slow = slow.float().view(rows, -1)

    left, right = (x.to(torch.float32, memory_format=layout) for x, layout in zip((above, X), layouts, strict=True))
    term = Convolved(left, right, *geometry, groups)
    sketch = Sketch({"w": layer.weight.float()}, 256, b"key")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("drdv_fl.features.terms.CACHED_VALUES", cached)
        torch.testing.assert_close(term.dense().flatten(1), slow, rtol=1e-4, atol=1e-3)
        torch.testing.assert_close(
            sketch(rows, {"w": [term]}), sketch(rows, {"w": [Dense(slow)]}), rtol=1e-4, atol=1e-3
        )


@pytest.mark.parametrize("channels", [2, 4, 7])
def test_a_strided_convolution_of_single_pixels_on_few_channels_does_not_crash(channels):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(channels, 16, 1, (1, 2)), nn.Tanh(), nn.Conv2d(16, 1, 1), nn.AdaptiveAvgPool2d(1))
    X = torch.randn(2, channels, 68, 66)
    found = ntk(net, X)
    torch.testing.assert_close(found, brute_force.ntk(net.double(), X.double()), rtol=1e-3, atol=1e-6)
