import copy

import numpy as np
import pytest
import torch
from torch.nn import functional

from hpo.workloads.analog_filter.networks import Atfcnn
from hpo.workloads.neural import convolution
from hpo.workloads.neural.layers import gate_drop
from hpo.workloads.npc_inverter.networks import VARIANTS, NpcNet

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


@pytest.fixture(params=["fused", "portable"])
def path(request, monkeypatch):
    """The portable path is the one that a GPU takes; here it runs on CPU tensors."""
    if request.param == "portable":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)


def test_convolution_equals_conv1d_in_outputs_and_gradients(plain, monkeypatch):
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    for case in range(150):
        length, batch, inputs, outputs, kernel, dilation = rng.integers(
            1, [90, 40, 6, 24, 34, 4]
        ).tolist()
        size = 0 if case % 2 else 2 * int(rng.integers(kernel // 2 + 1, kernel + 9))
        monkeypatch.setattr(convolution, "block_size", lambda *_, size=size: size)
        layer = convolution.Convolution(inputs, outputs, kernel, dilation)
        x = torch.randn(length, batch, inputs, requires_grad=True)
        ours, by_channel = layer(x), x.permute(1, 2, 0)
        theirs = functional.conv1d(by_channel, layer.weight, None, 1, "same", dilation)
        theirs, dy = theirs.permute(2, 0, 1), torch.randn_like(ours)
        found = [(y, *torch.autograd.grad(y, (x, layer.weight), dy)) for y in (ours, theirs)]
        assert max(map(plain.difference, *found)) < 1e-5, (x.shape, layer, size)


def test_long_kernels_go_through_overlap_save_and_short_ones_do_not():
    assert convolution.block_size(2000, 32, 128, 256, 32) > 32
    assert convolution.block_size(48, 32, 40, 160, 2) == 0


def assert_same(plain, ours, theirs, x, y):
    theirs.load_state_dict(copy.deepcopy(ours.state_dict()))
    out, gradients = map(plain.difference, plain.outcome(ours, x, y), plain.outcome(theirs, x, y))
    assert out < 1e-5
    assert gradients < 1e-3  # rounding can tip a ReLU over
    for a, b in zip(ours.buffers(), theirs.buffers(), strict=True):
        if a.is_floating_point():
            torch.testing.assert_close(a, b)
    assert plain.difference(ours.eval()(x), theirs.eval()(x)) < 1e-5


@pytest.mark.parametrize("model", VARIANTS)
def test_npc_networks_equal_their_plain_form(plain, path, model):
    torch.manual_seed(0)
    given = 3, 5, 4, VARIANTS[model]
    x, y = torch.randn(6, 3, 75), torch.randint(5, (6,))
    assert_same(plain, NpcNet(*given), plain.PlainNpcNet(*given), x, y)


@pytest.mark.parametrize(("shape", "kernel"), [((1, 48), 8), ((3, 13), 2), ((2, 30), 5)])
def test_atfcnn_equals_its_plain_form(plain, path, shape, kernel):
    torch.manual_seed(0)
    given = shape, 7, (24, 70), kernel, 0.0
    x, y = torch.randn(32, *shape), torch.randint(7, (32,))
    assert_same(plain, Atfcnn(*given), plain.PlainAtfcnn(*given), x, y)


def test_paper_size_network_has_the_published_layers():
    network = NpcNet(3, 19, 32, VARIANTS["dr-se-npcnet"])
    shapes = [(*b.convolution.weight.shape, *b.convolution.dilation) for b in network.blocks]
    assert shapes == [(32, 3, 8, 1), (64, 32, 16, 1), (128, 64, 32, 2), (256, 128, 32, 1)]


def test_dropout_drops_its_share_keeps_the_mean_and_masks_the_gradient(path):
    torch.manual_seed(0)
    p, gate = torch.ones(50, 31, 33, requires_grad=True), torch.ones(31, 33)
    out = gate_drop(p, gate, 0.3)
    assert (out == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert out.mean().item() == pytest.approx(1, abs=0.02)
    out.sum().backward()
    torch.testing.assert_close(p.grad.transpose(0, 1).flatten(1), out)
    assert not torch.equal(out, gate_drop(p, gate, 0.3))
