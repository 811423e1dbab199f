"""Why `rotor-bars` splits by run: shuffled rows score well even if no motor is faulty.

The paper's examples appear to be single instants of the eight signals, 1,650 per class and load.
Shuffled, a test row has its neighbours in the training data, so the model learns the run.
"""

import numpy as np
from sklearn.model_selection import train_test_split

from hpo.workloads.estimators import BoostedTreesClassifier
from hpo.workloads.rotor_bars.simulator import record

ROWS, LOADS = 1650, (0, 25, 50, 75, 100)


def rows(broken_bars, seed):
    """Consecutive instants at 20 kHz from one run per class and load, and their classes."""
    rng = np.random.default_rng(seed)
    runs = [record(bars, load, rng, 20_000)[:, :ROWS].T for bars in broken_bars for load in LOADS]
    return np.vstack(runs), np.repeat(range(len(broken_bars)), ROWS * len(LOADS))


if __name__ == "__main__":
    print("| Motors | Shuffled rows | New runs |\n|---|---|---|")
    for name, bars in ("0 to 3 broken bars", (0, 1, 2, 3)), ("all healthy", (0, 0, 0, 0)):
        x, x_test, y, y_test = train_test_split(*rows(bars, 0), test_size=0.2, random_state=0)
        model = BoostedTreesClassifier(learning_rate=0.1).fit(x, y)
        print(f"| {name} | {model.score(x_test, y_test):.1%} | {model.score(*rows(bars, 1)):.1%} |")
