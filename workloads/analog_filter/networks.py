"""The ATFCNN network, and the networks that its paper compares it with."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..neural.convolution import Convolution
from ..neural.layers import Network, bottleneck, gate_drop, relu_pool

REDUCTION = 16


class Atfcnn(Network):
    """The paper's convolutional network with channel attention.

    Its layers are two convolutions, max pooling, channel attention (eqs. 14-20), dropout and a
    dense layer. Without `attention` it is the paper's plain CNN.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        classes: int,
        filters: tuple[int, int],
        kernel: int,
        dropout: float,
        attention: bool = True,
    ) -> None:
        super().__init__()
        (channels, length), (first, second) = shape, filters
        self.first = Convolution(channels, first, kernel, bias=True)
        self.second = Convolution(first, second, kernel, bias=True)
        self.attention = nn.ModuleList()
        if attention:  # one branch for the mean over time, and one for the peak
            self.attention.extend([bottleneck(second, REDUCTION), bottleneck(second, REDUCTION)])
        self.dropout = dropout
        self.dense = nn.Linear(length // 2 * second, classes)

    def stages(self, x: Tensor) -> Iterator[tuple[str, Tensor]]:
        x = (self.first(x) + self.first.bias).relu_()
        x, mean, peak = relu_pool(self.second(x), self.second.bias)
        yield "convolutions", x
        if self.attention:
            gate = (self.attention[0](mean) + self.attention[1](peak)).sigmoid()
        else:
            gate = torch.ones_like(mean)
        flat = gate_drop(x, gate, self.dropout if self.training else 0)
        if self.attention:
            yield "attention", flat.view(len(gate), len(x), -1).transpose(0, 1)
        yield "output", self.dense(flat)


class Bpnn(Network):
    """A perceptron with two hidden layers."""

    def __init__(self, inputs: int, classes: int, units: tuple[int, int], dropout: float) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            nn.Linear(inputs, units[0]), nn.ReLU(), nn.Linear(*units), nn.ReLU()
        )
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(units[1], classes))

    def stages(self, x: Tensor) -> Iterator[tuple[str, Tensor]]:
        yield "hidden", (x := self.hidden(x.transpose(0, 1).flatten(1)))
        yield "output", self.head(x)
