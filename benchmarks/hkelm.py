"""An HKELM trial against scikit-learn's KernelRidge on the same kernel, computed afresh.

A trial is a fit and the outputs for the validation data. Both run on one thread, as on a worker.
"""

import time

import numpy as np
from sklearn.datasets import make_classification
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from threadpoolctl import threadpool_limits

from hpo import Context
from hpo.workloads.data.dataset import Dataset
from hpo.workloads.data.splits import Split
from hpo.workloads.estimators import tuning
from hpo.workloads.estimators.fitted import Scaling

CLASSES, FEATURES, TRIALS = 24, 90, 20


def ours(fold, params):
    model = tuning.fit("hkelm", fold, params, Context())
    return model.classifier.outputs(model.inputs(fold.x_val))


def peer(train, labels, validation, C, sigma, m, n, d, mix):
    def kernel(x):
        local = rbf_kernel(x, train, 1 / (2 * sigma**2))
        return mix * local + (1 - mix) * polynomial_kernel(x, train, d, m, n)

    model = KernelRidge(1 / C, kernel="precomputed").fit(kernel(train), np.eye(CLASSES)[labels])
    return model.predict(kernel(validation))


def compare(size):
    x, y = make_classification(size, FEATURES, n_informative=30, n_classes=CLASSES, random_state=0)
    rows, names = np.arange(size), tuple(map(str, range(CLASSES)))
    fold = Split(Dataset(x, y, rows, names, "", None, None), y, rows, 0).holdout()
    scaled = Scaling.fit(fold.x, fold.y, 0).transform
    train, validation = scaled(fold.x), scaled(fold.x_val)
    rng, seconds, difference, same = np.random.default_rng(0), np.zeros(2), 0, []
    for trial in range(TRIALS):
        c, sigma, m = 10 ** rng.uniform([-1, -1.5, -2], [5, 1, 1])
        params = {"C": c, "sigma": sigma, "m": m, "n": rng.uniform(0, 5), "d": 1 + trial % 5}
        params["mix"] = rng.random()
        start = time.perf_counter()
        a, middle = ours(fold, params), time.perf_counter()
        b = peer(train, fold.y, validation, **params)
        seconds += middle - start, time.perf_counter() - middle
        difference = max(difference, np.abs(a - b).max())
        same.append(a.argmax(1) == b.argmax(1))
    a, b = 1e3 * seconds / TRIALS
    return (
        f"| {len(train):,} | {a:.1f} | {b:.1f} | {b / a:.1f}x | {np.mean(same):.2%} "
        f"| {difference:.0e} |"
    )


if __name__ == "__main__":
    tuning.MODELS["hkelm"].build({}).fit([[0], [1]], [0, 1])  # loads the code, once per worker
    print("| Training rows | Ours, ms | KernelRidge, ms | Speed-up | Equal classes | Difference |")
    print("|---|---|---|---|---|---|")
    with threadpool_limits(1):
        for size in 768, 1920:  # the charging module's two scales, without their test data
            print(compare(size))
