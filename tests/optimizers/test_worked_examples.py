"""The four papers' optimizers against numbers worked out from their equations.

Every expected value is a literal, with its arithmetic beside it. Equation numbers and symbols are
those in each algorithm's module. The box is [-1, 1]², and tau is the share of the budget spent.
"""

import numpy as np
import pytest

from hpo.optimizers.bas import BAS
from hpo.optimizers.base import Population, Tried
from hpo.optimizers.dbo import DBO
from hpo.optimizers.ecwgeo import ECWGEO
from hpo.optimizers.ihba import IHBA


class FixedDraws:
    """A stand-in for a random generator.

    Each call fills its whole result with the next of `values`, and the last value repeats. With
    one value, an example does not depend on the order in which an algorithm draws.
    """

    def __init__(self, *values):
        self.values = list(values)

    def random(self, size=()):
        value = self.values.pop(0) if len(self.values) > 1 else self.values[0]
        return np.full(size, value, dtype=float)

    def uniform(self, low, high, size=()):
        return low + (high - low) * self.random(size)

    def standard_normal(self, size):
        return np.full(size, 0.5)

    def permutation(self, n):
        return np.arange(n)[::-1].copy()


def population(x, best=(0, 0), tau=0.0, **memory):
    """Individuals at `x`, each with the value 1."""
    x, best = np.array(x, float), np.array(best, float)
    return Population(x, np.ones(len(x)), best, 0.0, tau, memory, grid=np.zeros(2))


def answer(steps, candidates, values):
    """Give the candidates' values. Returns the next candidates, or None if the iteration ends."""
    tried = Tried(candidates.clip(-1, 1), np.full(len(candidates), values, dtype=float))
    try:
        return steps.send(tried)
    except StopIteration:
        return None


def assert_near(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6)


# IHBA. The best point g is x2, and the mean m is (0.1, 0.2).
BADGERS = [(0.5, 0.3), (-0.1, -0.5), (0.2, -0.1), (0.8, 0.6), (-0.4, 0.9), (-0.4, 0.0)]


def badgers(tau):
    return population(BADGERS, best=BADGERS[2], tau=tau)


@pytest.mark.parametrize(
    ("tau", "expected"),
    [
        (0.0, (0.65, 0.5)),  # alpha = 2
        (0.5, (0.472939, 0.263918)),  # alpha = 2 / √e = 1.213061
        (1.0, (0.365546, 0.120728)),  # alpha = 2 / e = 0.735759
    ],
)
def test_ihba_honey_move_shrinks_with_the_density_factor(tau, expected):
    # (9), F = -1: g - 0.75 alpha (g - x0) = (0.2, -0.1) + 0.75 alpha (0.3, 0.4)
    y = next(IHBA().iterate(badgers(tau), FixedDraws(0.75)))
    assert_near(y[0], expected)


def test_ihba_digging():
    # I = (1/3) |x0 - x1|² / (4π |x0 - g|²) = (1/3) / (4π · 0.25), so beta I = 2/π = 0.636620
    # r alpha |cos 120° (1 - cos 120°)| = (1/3) · 1.213061 · 0.75 = 0.303265
    # (8), F = 1: 1.636620 (0.2, -0.1) + 0.303265 (-0.3, -0.4)
    y = next(IHBA(oas=False, memdms=False).iterate(badgers(0.5), FixedDraws(1 / 3)))
    assert_near(y[0], (0.236344, -0.284968))


def test_ihba_osprey_attack():
    # (8): g (1 - 0.25) + (m - g) / 3 = (0.15, -0.075) + (-0.1, 0.3) / 3
    y = next(IHBA(memdms=False).iterate(badgers(0.25), FixedDraws(1 / 3)))
    assert_near(y[0], (0.116667, 0.025))


def test_ihba_secretary_bird_search():
    # The first draws choose (9). The zeros choose its second case, and the donors x0 and x1.
    # x5 + x0 - x1 = (-0.4, 0) + (0.6, 0.8)
    y = next(IHBA(memdms=False).iterate(badgers(0.5), FixedDraws(0.75, 0.75, 0)))
    assert_near(y[5], (0.2, 0.8))


def test_ihba_mutation_and_mirror_image():
    # Draws of 0.25 give G, and x0's donors: x2, x3, x1, x4 and x5.
    # (10): (0.2, -0.1) + 0.25 (0.9, 1.1) + 0.25 (0, 0.9)
    y = next(IHBA().iterate(badgers(0.5), FixedDraws(0.25)))
    assert len(y) == 12
    assert_near(y[0], (0.425, 0.4))
    assert_near(y[6], (-0.425, -0.4))  # (12): -1 + 1 - y


@pytest.mark.parametrize(
    ("value", "mirror_value", "survivor"),
    [
        (0.5, 0.2, (-0.425, -0.4)),  # (11): the mirror image is better
        (0.5, 0.5, (0.425, 0.4)),  # (11): it loses a tie
        (1.0, 2.0, (0.5, 0.3)),  # neither beats the parent's 1
    ],
)
def test_ihba_selection(value, mirror_value, survivor):
    pop = badgers(0.5)
    steps = IHBA().iterate(pop, FixedDraws(0.25))
    answer(steps, next(steps), np.repeat([value, mirror_value], 6))
    assert_near(pop.x[0], survivor)


# BAS. These draws give v = (0.3, 0.4), so by (17) b = (0.6, 0.8).
DIRECTION = (0.65, 0.7)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((2, 1), (-0.2, -0.6)),  # (20): x - 0.5 b
        ((1, 2), (0.4, 0.2)),  # x + 0.5 b
        ((1, 1), (0.1, -0.2)),  # sign 0: no move
    ],
)
def test_bas_steps_towards_the_better_antenna(values, expected):
    # x = -1 + 2 (0.55, 0.4) = (0.1, -0.2); delta = 0.25 · 2 = 0.5; d0 = delta / 5 = 0.1
    pop = population(np.zeros((2, 2)))
    steps = BAS(step=0.25).start(pop, FixedDraws((0.55, 0.4), DIRECTION))
    antennae = next(steps)
    assert_near(antennae, [(0.13, -0.16), (0.07, -0.24)])  # (19): x ± 0.05 b
    answer(steps, antennae, values)
    assert_near(pop.memory["centre"][0], expected)


@pytest.mark.parametrize(
    ("budget", "iterations", "d0"),
    [
        (1000, 0, 0.4),  # delta is the box's width, 2
        (1000, 125, 0.04),  # tau = 0.25: delta = 2 · 0.0001^0.25 = 0.2
        (1000, 250, 0.004),  # tau = 0.5: delta = 2 · 0.0001^0.5 = 0.02
        (100, 10, 0.239495),  # a short search shrinks by 0.95: delta = 2 · 0.95^10 = 1.197474
    ],
)
def test_bas_antennae_shrink_with_the_step(budget, iterations, d0):
    pop, rng = population(np.zeros((2, 2))), FixedDraws(0.5, DIRECTION)
    steps = BAS().start(pop, rng)
    for done in range(1, iterations + 1):
        answer(steps, next(steps), 1)
        pop.progress = 2 * done / budget
        steps = BAS().iterate(pop, rng)
    left, right = next(steps)
    assert_near(np.linalg.norm(left - right), d0)  # (18)


# ECWGEO. Eagle 0 attacks the memory of eagle 1, so A = (0.4, 0.5) - (0.1, 0.1) = (0.3, 0.4).
def eagles(tau, z):
    memories = np.array([(0.2, -0.1), (0.4, 0.5)])
    x = [(0.1, 0.1), (-0.7, 0.6)]
    return population(x, memories[0], tau, best_x=memories, best_f=np.array([0.0, 0.5]), chaos=z)


def test_ecwgeo_starts_on_the_chaotic_map():
    # (21) from z = 0.5: sin(0.7π / z) is the sine of 4.398230, -2.312286, -2.982000, -13.838192
    # (22): -1 + 2 (z + 1) / 2 = z
    x = next(ECWGEO().start(population(np.zeros((2, 2))), FixedDraws(0.5)))
    assert_near(x, [(-0.951057, -0.737463), (-0.158916, -0.955639)])


@pytest.mark.parametrize(
    ("tau", "last_z", "expected"),
    [
        # p_a = 0.5, p_c = 1: step = (0.4125, -0.075); z = sin(0.7π / 0.84) = sin 150° = 0.5
        (0.0, 0.84, (0.30625, 0.0625)),
        # p_a = 1.25, p_c = 0.75: step = (0.50625, 0.20625)
        (0.5, 0.84, (0.353125, 0.203125)),
        # The same step, flown backwards: z = sin(0.7π / 0.6) = sin 210° = -0.5
        (0.5, 0.6, (-0.153125, -0.003125)),
    ],
)
def test_ecwgeo_flight_is_weighted_by_the_chaotic_map(tau, last_z, expected):
    # (6, 7): c = (0.5, -0.3 · 0.5 / 0.4), so |A| c / |c| = (0.4, -0.3)
    # (8): step = 0.75 p_a (0.3, 0.4) + 0.75 p_c (0.4, -0.3);  (23): (0.1, 0.1) + z step
    y = next(ECWGEO().iterate(eagles(tau, last_z), FixedDraws(0.75)))
    assert_near(y[0], expected)


@pytest.mark.parametrize(
    ("tau", "expected"),
    [
        (0.0, (0.8, 0.5)),  # (26): mu = 3
        (2 / 7, (0.420728, 0.120728)),  # mu = 3 exp(-1) = 1.103638
        (0.5, (0.210440, -0.089560)),  # mu = 3 exp(-1.75^2.5) = 3 exp(-4.051307) = 0.052199
    ],
)
def test_ecwgeo_predation_closes_in_on_the_best_point(tau, expected):
    # (25): sign(0.6 - 0.5) = 1;  (24): g + mu (2 · 0.6 - 1) = (0.2, -0.1) + 0.2 mu
    steps = ECWGEO().iterate(eagles(tau, 0.84), FixedDraws(0.6))
    y = answer(steps, next(steps), 1)
    assert_near(y, [expected] * 2)


# DBO. All 30 beetles remember p = (0.4, -0.2), and before it q = (0.2, 0.1). g = (0.2, 0.6).
def beetles(tau):
    p, q = np.tile((0.4, -0.2), (30, 1)), np.tile((0.2, 0.1), (30, 1))
    pop = population(np.zeros((30, 2)), (0.2, 0.6), tau, best_x=p, best_f=np.ones(30), previous=q)
    pop.x[10], pop.f[10] = (0.5, -0.4), 0.5  # b
    pop.x[20], pop.f[20] = (-0.6, 0.3), 2.0  # w
    return pop


@pytest.mark.parametrize(
    ("draws", "expected"),
    [
        ((0.25,), (0.72, -0.04)),  # (22): p + 0.3 (1, 0.5) + 0.1 q
        ((0.25, 0.95), (0.68, -0.06)),  # a = -1: p + 0.3 (1, 0.5) - 0.1 q
        ((0.95, 0.33), (0.746410, 0.319615)),  # (23), theta = 60°: p + 1.732051 (0.2, 0.3)
    ],
)
def test_dbo_rollers(draws, expected):
    y = next(DBO().iterate(beetles(0.5), FixedDraws(*draws)))
    assert_near(y, [expected] * 6)


def after_the_rollers(tau):
    """The candidates of the other 24 beetles, with r = 0.25 and n = 0.5."""
    steps = DBO().iterate(beetles(tau), FixedDraws(0.25))
    return answer(steps, next(steps), 1)


def test_dbo_breeders():
    # R = 0.5, so L = (0.25, -0.2) and U = (0.75, -0.6).
    # (24a): 0.5 + 0.25 (0.4 - 0.25) + 0.25 (0.4 - 0.75) = 0.45. Where b < 0, it lands on U.
    assert_near(after_the_rollers(0.5)[:6], [(0.45, -0.6)] * 6)


@pytest.mark.parametrize(
    ("tau", "expected"),
    [
        (0.0, (0.6, -0.6)),  # R = 1: L' = (0, 0), U' = (0.4, 1.2 clipped to 1)
        (0.5, (0.575, -0.725)),  # R = 0.5: L' = (0.1, 0.3), U' = (0.3, 0.9)
        (0.9, (0.555, -0.785)),  # R = 0.1: L' = (0.18, 0.54), U' = (0.22, 0.66)
    ],
)
def test_dbo_foraging_region_shrinks(tau, expected):
    # (24b): p + 0.5 (p - L') + 0.25 (p - U')
    assert_near(after_the_rollers(tau)[6:13], [expected] * 7)


def test_dbo_thieves():
    # (24c): g + 0.5 · 0.5 (|p - b| + |p - g|) = (0.2, 0.6) + 0.25 ((0.1, 0.2) + (0.2, 0.8))
    assert_near(after_the_rollers(0.5)[13:], [(0.275, 0.85)] * 11)
