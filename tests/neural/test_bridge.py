import numpy as np
from scipy.optimize import brentq

from hpo.workloads.bridge import branch, step


def currents(star, i, v_out, v_in, e, a, b):
    out = np.maximum(0, a * i + b * (v_out - e - star))
    return out + np.minimum(0, a * i + b * (v_in - e - star))


def test_step_equals_a_root_search_for_the_star_voltage():
    rng = np.random.default_rng(0)
    a, b = branch(10.0, 5e-3, 2e-6)
    blocked = 0
    for _ in range(500):
        i = rng.normal(size=3) * rng.choice([0, 0.01, 5])
        i -= i.mean()
        v_out, v_in = np.sort(rng.choice([-100.0, 0.0, 100.0], (2, 3)), axis=0)
        circuit = (i.copy(), v_out, v_in, rng.normal(size=3) * 30, a, b)
        star = brentq(lambda v, *rest: currents(v, *rest).sum(), -1e6, 1e6, args=circuit)
        step(i, *circuit[1:])
        np.testing.assert_allclose(i, currents(star, *circuit), atol=1e-10)
        blocked += (i == 0).any()
    assert blocked > 50


def test_a_constant_voltage_gives_the_exponential():
    a, b = branch(2.0, 1e-3, 1e-5)
    i, v = np.zeros(3), np.array([10.0, -10.0, 0.0])
    for _ in range(50):
        step(i, v, v, np.zeros(3), a, b)
    np.testing.assert_allclose(i, v / 2 * (1 - np.exp(-1)), atol=1e-12)
