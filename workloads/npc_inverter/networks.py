"""The DR-SE-NPCNet network, and the simpler variants that leave parts of it out."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..neural.convolution import Convolution
from ..neural.layers import Network, NormRelu, bottleneck, halved

KERNELS, DILATIONS = (8, 16, 32, 32), (1, 1, 2, 1)
DROPOUT, REDUCTION = 0.1, 4


class Parts(NamedTuple):
    """The optional parts of DR-SE-NPCNet that a variant has."""

    full_resolution: bool = True
    """TRP-TD: dilation in the third block, in place of pooling after each."""
    residual: bool = True
    gated: bool = True


VARIANTS = {
    "dr-se-npcnet": Parts(),
    "trp-td-rescnn": Parts(gated=False),
    "trp-td-cnn": Parts(residual=False, gated=False),
    "rescnn": Parts(full_resolution=False, gated=False),
    "cnn": Parts(False, False, False),
}


class Block(nn.Module):
    """A residual block, y = skip + s·F(x) (eq. 3), whose gate s (eq. 7) weighs only F(x)."""

    def __init__(self, inputs: int, outputs: int, kernel: int, dilation: int, parts: Parts) -> None:
        super().__init__()
        self.convolution = Convolution(inputs, outputs, kernel, dilation)
        self.norm = NormRelu(outputs)
        self.gate = bottleneck(outputs, REDUCTION) if parts.gated else None
        self.residual = parts.residual
        if parts.residual:
            self.projection = Convolution(inputs, outputs, 1)
            self.projection_norm = NormRelu(outputs)

    def forward(self, x: Tensor, pooled: bool) -> Tensor:
        """Return y, or with `pooled` only its mean over time.

        The gate is constant in time, so that mean can be found without computing y.
        """
        main, mean = self.norm(self.convolution(x), pooled)
        if not self.residual:
            return main
        skip, _ = self.projection_norm(self.projection(x), pooled)
        if self.gate is None:
            return skip + main
        return torch.addcmul(skip, main, self.gate(mean).sigmoid())


class NpcNet(Network):
    """The paper's network: four blocks of doubling width, a mean over time and a dense layer."""

    def __init__(self, channels: int, classes: int, width: int, parts: Parts) -> None:
        super().__init__()
        widths = [channels, *(width * 2**i for i in range(len(KERNELS)))]
        self.full_resolution = parts.full_resolution
        self.blocks = nn.ModuleList(
            Block(widths[i], widths[i + 1], kernel, dilation if self.full_resolution else 1, parts)
            for i, (kernel, dilation) in enumerate(zip(KERNELS, DILATIONS, strict=True))
        )
        self.head = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(widths[-1], classes))

    def stages(self, x: Tensor) -> Iterator[tuple[str, Tensor]]:
        for number, block in enumerate(self.blocks, 1):
            x = block(x, pooled=number == len(self.blocks))
            x = x if self.full_resolution else halved(x)
            yield f"block {number}", x
        yield "output", self.head(x[0])
