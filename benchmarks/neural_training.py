"""Training speed on the CPU, against the same networks written in plain PyTorch.

The tests use these plain networks too, to check outputs and gradients.
"""

import copy
import time
import warnings

import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

import hpo
from hpo.workloads.analog_filter.workload import BATCH, AnalogFilter
from hpo.workloads.neural.scaling import InputScaling
from hpo.workloads.neural.threads import threads
from hpo.workloads.neural.workload import mean_distance
from hpo.workloads.npc_inverter.networks import NpcNet, Parts

clock = time.perf_counter


def dense_pair(channels, reduction):
    middle = max(channels // reduction, 4)
    return nn.Sequential(nn.Linear(channels, middle), nn.ReLU(), nn.Linear(middle, channels))


class PlainBlock(nn.Module):
    def __init__(self, inputs, outputs, kernel, dilation, parts):
        super().__init__()
        self.parts = parts
        self.convolution = nn.Conv1d(inputs, outputs, kernel, 1, "same", dilation, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        if parts.gated:
            self.gate = dense_pair(outputs, 4)
        if parts.residual:
            self.projection = nn.Conv1d(inputs, outputs, 1, bias=False)
            self.projection_norm = nn.BatchNorm1d(outputs)

    def forward(self, x):
        y = self.norm(self.convolution(x)).relu()
        if self.parts.gated:
            y = y * self.gate(y.mean(2)).sigmoid()[..., None]
        return y + self.projection_norm(self.projection(x)).relu() if self.parts.residual else y


class PlainNpcNet(nn.Module):
    def __init__(self, channels, classes, width, parts):
        super().__init__()
        self.pool = nn.Identity() if parts.full_resolution else nn.MaxPool1d(2)
        self.blocks = nn.ModuleList(
            [
                PlainBlock(channels, width, 8, 1, parts),
                PlainBlock(width, 2 * width, 16, 1, parts),
                PlainBlock(2 * width, 4 * width, 32, 2 if parts.full_resolution else 1, parts),
                PlainBlock(4 * width, 8 * width, 32, 1, parts),
            ]
        )
        self.head = nn.Sequential(nn.Dropout(0.1), nn.Linear(8 * width, classes))

    def forward(self, x):
        for block in self.blocks[:-1]:
            x = self.pool(block(x))
        return self.head(self.blocks[-1](x).mean(2))


class PlainAtfcnn(nn.Module):
    def __init__(self, shape, classes, filters, kernel, dropout):
        super().__init__()
        self.first = nn.Conv1d(shape[0], filters[0], kernel, padding="same")
        self.second = nn.Conv1d(*filters, kernel, padding="same")
        self.attention = nn.ModuleList(dense_pair(filters[1], 16) for _ in range(2))
        self.dropout = nn.Dropout(dropout)
        self.dense = nn.Linear(shape[1] // 2 * filters[1], classes)

    def forward(self, x):
        x = functional.max_pool1d(self.second(self.first(x).relu()).relu(), 2)
        gate = (self.attention[0](x.mean(2)) + self.attention[1](x.max(2).values)).sigmoid()
        return self.dense(self.dropout(x * gate[..., None]).transpose(1, 2).flatten(1))


def outcome(network, x, y):
    """The outputs of one training pass, and every gradient as one vector."""
    torch.manual_seed(0)  # the same dropout
    network.zero_grad()
    out = network(x)
    functional.cross_entropy(out, y).backward()
    return out.detach(), torch.cat([p.grad.flatten() for p in network.parameters()])


def difference(a, b):
    return ((a - b).norm() / b.norm()).item()


def fastest(repeats, *calls):
    """Each call's shortest time, taking turns."""
    times = [[] for _ in calls]
    for _ in range(repeats):
        for call, taken in zip(calls, times, strict=True):
            start = clock()
            call()
            taken.append(clock() - start)
    return [min(taken) for taken in times]


def row(name, ours, plain, note):
    print(f"| {name} | {ours:.3f} | {plain:.3f} | {plain / ours:.1f}x | {note} |", flush=True)


def npc_step(scale, width, length, batch, repeats):
    torch.manual_seed(0)
    ours, plain = NpcNet(3, 19, width, Parts()), PlainNpcNet(3, 19, width, Parts())
    plain.load_state_dict(copy.deepcopy(ours.state_dict()))
    x, y = torch.randn(batch, 3, length), torch.randint(19, (batch,))
    errors = map(difference, outcome(ours, x, y), outcome(plain, x, y))

    fused = torch.optim.Adam(ours.parameters(), 1e-3, fused=True)
    usual = torch.optim.Adam(plain.parameters(), 1e-3)

    def step(network, optimizer):
        optimizer.zero_grad()
        functional.cross_entropy(network(x), y).backward()
        optimizer.step()

    note = "outputs differ by {:.0e}, gradients by {:.0e}".format(*errors)
    times = fastest(repeats, lambda: step(ours, fused), lambda: step(plain, usual))
    row(f"DR-SE-NPCNet step, {scale}, batch {batch}", *times, note)


def atfcnn_trial(workload, filters, kernel, repeats):
    data = workload.prepare(None, map)
    fold = workload.split(data, 0).holdout()
    scaling, epochs, values = InputScaling.of(fold.x, "whitened"), workload.epochs_for(fold), {}
    examples, x_val = TensorDataset(scaling(fold.x), torch.tensor(fold.y)), scaling(fold.x_val)
    sizes = {"filters_1": filters[0], "filters_2": filters[1], "kernel_size": kernel}
    params = sizes | {"learning_rate": 0.003, "dropout": 0.25}

    def ours():
        values["ours"] = workload.evaluate(data, params, hpo.Context(0))

    def plain():
        torch.manual_seed(0)
        network = PlainAtfcnn(fold.x.shape[1:], fold.n_classes, filters, kernel, params["dropout"])
        optimizer = torch.optim.Adam(network.parameters(), params["learning_rate"])
        for _ in range(epochs):
            for x, y in DataLoader(examples, BATCH, shuffle=True):
                optimizer.zero_grad()
                functional.cross_entropy(network(x), y).backward()
                optimizer.step()
        with torch.no_grad():
            out = torch.cat([network.eval()(x) for x in x_val.split(BATCH)])
        values["plain"] = mean_distance(out.softmax(1).numpy(), fold.y_val)

    times = fastest(repeats, ours, plain)
    name = f"ATFCNN trial, {workload.scale}, {epochs} epochs, {filters[0]}/{filters[1]}/{kernel}"
    row(name, *times, "fitness {ours:.3f} and {plain:.3f}".format(**values))


def main():
    warnings.filterwarnings("ignore", "Using padding='same'")
    print("| One thread, float32 | Ours (s) | Plain PyTorch (s) | Speed-up | Check |")
    print("|---|---|---|---|---|")
    with threads(1):
        npc_step("paper", 32, 2000, 16, 2)
        npc_step("quick", 8, 50, 32, 10)
        # The corners and the middle of the search space: filters, filters and kernel.
        for filters, kernel in ((16, 64), 2), ((40, 160), 5), ((64, 256), 8):
            atfcnn_trial(AnalogFilter(), filters, kernel, 2)
        atfcnn_trial(AnalogFilter(scale="paper", epochs=1, runs=100), (40, 160), 5, 2)


if __name__ == "__main__":
    main()
