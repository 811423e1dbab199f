"""EMD against PyEMD, and sample entropy against antropy, with the largest difference in results."""

import timeit
from functools import partial

import antropy
import numpy as np
from PyEMD import EMD

from hpo.workloads.signals import emd, sample_entropy


def pyemd(x):
    peer = EMD()
    peer(x, max_imf=6)
    return np.vstack(peer.get_imfs_and_residue())


def signals(n):
    time, noise = np.arange(n) / n, np.random.default_rng(n).normal(size=n)
    tones = np.sin(2 * np.pi * 5 * time) + 0.5 * np.sin(2 * np.pi * 61.3 * time)
    return {"two tones": tones, "tones in noise": tones + 0.1 * noise, "white noise": noise}


def milliseconds(function, x):
    call = partial(function, x)
    number = max(1, int(0.03 / timeit.timeit(call, number=1)))
    return 1e3 * min(timeit.repeat(call, number=number, repeat=3)) / number


CASES = [
    ("EMD, 6 IMFs", partial(emd, max_imfs=6), "PyEMD", pyemd),
    ("Sample entropy", sample_entropy, "antropy", antropy.sample_entropy),
]

if __name__ == "__main__":
    print("| Function | Samples | Signal | Ours, ms | Peer | Peer, ms | Speed-up | Difference |")
    print("|---|---|---|---|---|---|---|---|")
    for name, ours, peer_name, peer in CASES:
        for n in 400, 2000, 10_000:
            for kind, x in signals(n).items():
                difference = np.max(np.abs(ours(x) - peer(x)))
                a, b = milliseconds(ours, x), milliseconds(peer, x)
                print(
                    f"| {name} | {n:,} | {kind} | {a:.3g} | {peer_name} | {b:.3g} "
                    f"| {b / a:.0f}x | {difference:.0e} |"
                )
