"""Convolution along time, by the fastest method for the device and the shape.

Activations are (time, batch, channels). In that order a stretch of time is one matrix, so every
method below is a few large matrix products, and dilation is a reshape.

Long kernels go through overlap-save: blocks of the signal are Fourier transformed, multiplied
frequency by frequency, and transformed back. At these block sizes a transform is faster as a
matrix product than as an FFT. The method is chosen by counting operations, never by timing, so
that a seed always gives the same result.
"""

# PyTorch gives `Function.apply` no types.
# mypy: allow-untyped-calls

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

ROWS = 256  # blocks × batch per product: enough for its speed, few enough to stay in the cache
MOVE = 12  # writing a number and reading it back costs about this many multiplications
CALL = 200_000  # and so does a call from Python


class Convolution(nn.Conv1d):
    """A 1-D convolution on (time, batch, channels), like `nn.Conv1d` with `padding="same"`.

    It holds the `bias` but does not add it: the layer that follows does, in its own pass.
    """

    bias: Tensor

    def __init__(
        self, inputs: int, outputs: int, kernel: int, dilation: int = 1, bias: bool = False
    ) -> None:
        super().__init__(inputs, outputs, kernel, dilation=dilation, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        (kernel,), (dilation,) = self.kernel_size, self.dilation
        length, batch, channels = x.shape
        span = dilation * (kernel - 1)
        before = span // 2
        if not x.is_cpu:
            padded = functional.pad(x.permute(1, 2, 0), (before, span - before))
            return functional.conv1d(padded, self.weight, dilation=dilation).permute(2, 0, 1)
        if dilation > 1:
            # Samples `dilation` apart form sequences of their own, side by side in the batch.
            early = before % dilation
            x = functional.pad(x, (0, 0, 0, 0, early, -(length + early) % dilation))
        x = x.reshape(-1, dilation * batch, channels)
        y = convolve(x, self.weight.permute(2, 1, 0), before // dilation)
        y = y.view(-1, batch, self.out_channels)
        return y if len(y) == length else y[:length]


def convolve(x: Tensor, taps: Tensor, before: int) -> Tensor:
    """Convolve x along time: y[t] = Σ x[t + j − before] @ taps[j], with zeros outside x."""
    kernel, inputs, outputs = taps.shape
    if kernel == 1:
        return x @ taps[0]
    if size := block_size(len(x), x.shape[1], inputs, outputs, kernel):
        return _OverlapSave.apply(x.contiguous(), taps.contiguous(), before, size)
    if 4 * inputs < outputs:  # few inputs: gathering the taps is cheaper than summing over them
        padded = functional.pad(x, (0, 0, 0, 0, before, kernel - 1 - before))
        return padded.unfold(0, kernel, 1).flatten(2) @ taps.transpose(0, 1).flatten(0, 1)
    return _Direct.apply(x.contiguous(), taps.contiguous(), before)


@lru_cache(1024)
def block_size(length: int, batch: int, inputs: int, outputs: int, kernel: int) -> int:
    """The cheapest block size for overlap-save, or 0 where the direct sum is cheaper."""

    def cost(size: int) -> float:
        if not size:
            return length * batch * kernel * (inputs * outputs + MOVE * min(outputs, 4 * inputs))
        hop, rank = size - kernel + 1, 1.5 * size
        row = inputs * outputs + (size + MOVE) * inputs + (hop + MOVE) * outputs
        weights = rank * (kernel + MOVE) * inputs * outputs
        return math.ceil(length / hop) * (batch * rank * row + CALL) + weights

    return min([0, *range(kernel + 2 - kernel % 2, 4 * kernel + 16, 2)], key=cost)


@lru_cache(64)
def _transforms(size: int, kernel: int) -> tuple[Tensor, Tensor, Tensor]:
    """The matrices S, W and Y for which a block's output is Y·((S·signal) ∘ (W·weights)).

    Frequencies lie half a bin up, so that none is real. Each is held as three real numbers, 120°
    apart, which makes a complex product three real ones.
    """
    omega = (torch.arange(size // 2, dtype=torch.float64) + 0.5) * (2 * math.pi / size)
    angle = (omega[:, None] * torch.arange(size)).repeat(3, 1)
    turn = torch.arange(3, dtype=torch.float64).repeat_interleave(size // 2)[:, None]
    signal, rest = (torch.cos(turn * (2 * math.pi / 3) + sign * angle) for sign in (-1, 1))
    inverse = rest[:, : size - kernel + 1].T * (8 / (3 * size))
    return signal.float(), rest[:, :kernel].float(), inverse.float().contiguous()


class _OverlapSave(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, before: int, size: int) -> Tensor:
        (length, batch, inputs), (kernel, _, outputs) = x.shape, taps.shape
        forth, of_taps, back = _transforms(size, kernel)
        rank, hop = len(forth), len(back)
        weights = (of_taps @ taps.flatten(1)).view(rank, inputs, outputs)
        starts, together = range(0, length, hop), math.ceil(ROWS / batch)
        groups = [starts[i : i + together] for i in range(0, len(starts), together)]
        x, y, spectra = x.flatten(1), x.new_empty(length, batch * outputs), []
        for group in groups:
            spectra.append(_transformed(x, forth, group, before).view(rank, -1, inputs))
            product = torch.bmm(spectra[-1], weights).view(rank, len(group), -1)
            for i, rows, columns in _blocks(group, 0, hop, length):
                torch.mm(back[columns], product[:, i], out=y[rows])
        ctx.save_for_backward(weights, *spectra)
        ctx.plan = groups, before, size, kernel
        return y.view(length, batch, outputs)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        (weights, *spectra), (groups, before, size, kernel) = ctx.saved_tensors, ctx.plan
        (rank, inputs, outputs), (length, batch, _) = weights.shape, dy.shape
        forth, of_taps, back = _transforms(size, kernel)
        dy, dweights = dy.flatten(1), torch.empty_like(weights)
        dx = dy.new_zeros(length, batch * inputs) if ctx.needs_input_grad[0] else None
        for group, spectrum in zip(groups, spectra, strict=True):
            dproduct = _transformed(dy, back.T, group, 0).view(rank, -1, outputs)
            dweights.baddbmm_(spectrum.mT, dproduct, beta=int(group is not groups[0]))
            if dx is not None:
                dspectrum = torch.bmm(dproduct, weights.mT).view(rank, len(group), -1)
                for i, rows, columns in _blocks(group, before, size, length):
                    dx[rows].addmm_(forth.T[columns], dspectrum[:, i])
        dtaps = (of_taps.T @ dweights.flatten(1)).view(kernel, inputs, outputs)
        return None if dx is None else dx.view(length, batch, inputs), dtaps, None, None


def _transformed(x: Tensor, matrix: Tensor, starts: range, before: int) -> Tensor:
    """Multiply each block of x by `matrix`. The result is (matrix row, block, x column)."""
    out = x.new_empty(len(matrix), len(starts), x.shape[1])
    for i, rows, columns in _blocks(starts, before, matrix.shape[1], len(x)):
        torch.mm(matrix[:, columns], x[rows], out=out[:, i])
    return out


def _blocks(
    starts: range, before: int, size: int, length: int
) -> Iterator[tuple[int, slice, slice]]:
    """Yield each block's number, the samples that it covers, and where in the block they lie."""
    for i, start in enumerate(starts):
        first = start - before
        low, high = max(first, 0), min(first + size, length)
        if low < high:
            yield i, slice(low, high), slice(low - first, high - first)


class _Direct(torch.autograd.Function):
    """Convolution as a direct sum, with one matrix product per tap on a shifted view of x."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, before: int) -> Tensor:
        ctx.save_for_backward(x, taps)
        ctx.before = before
        return _shifted_sum(x, taps, before)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (x, taps), dy = ctx.saved_tensors, dy.contiguous()
        dtaps = torch.zeros_like(taps)
        for j, of_x, of_y in _blocks(range(len(taps)), ctx.before, len(x), len(x)):
            torch.mm(x[of_x].flatten(0, 1).T, dy[of_y].flatten(0, 1), out=dtaps[j])
        if not ctx.needs_input_grad[0]:
            return None, dtaps, None
        return _shifted_sum(dy, taps.flip(0).mT, len(taps) - 1 - ctx.before), dtaps, None


def _shifted_sum(x: Tensor, taps: Tensor, before: int) -> Tensor:
    y = x @ taps[before]
    for j, of_x, of_y in _blocks(range(len(taps)), before, len(x), len(x)):
        if j != before:
            y[of_y].flatten(0, 1).addmm_(x[of_x].flatten(0, 1), taps[j])
    return y
