"""The statistics against a published example, against SciPy, and under the null hypothesis."""

import numpy as np
import pytest
from scipy import stats

from hpo.analysis import statistics
from hpo.analysis.ranking import compare

# J. Demšar, "Statistical Comparisons of Classifiers over Multiple Data Sets", JMLR 7 (2006),
# Table 6: AUC on 14 data sets. It prints 0.975 twice for the 13th, but ranks the two 2 and 3.
AUC = {
    "C4.5": [763, 599, 954, 628, 882, 936, 661, 583, 775, 1000, 940, 619, 972, 957],
    "C4.5+m": [768, 591, 971, 661, 888, 931, 668, 583, 838, 1000, 962, 666, 981, 978],
    "C4.5+cf": [771, 590, 968, 654, 886, 916, 609, 563, 866, 1000, 965, 614, 975.1, 946],
    "C4.5+m+cf": [798, 569, 967, 657, 898, 931, 685, 625, 875, 1000, 962, 669, 975, 970],
}
LOSSES = -np.array(list(AUC.values())) / 1000


def test_demsars_mean_ranks(build):
    comparison = compare(build.finals({"p": AUC}, direction="maximize"))
    assert comparison.ranks.mean(axis=1).round(3).tolist() == [3.143, 2.0, 2.893, 1.964]


def test_demsars_friedman_test():
    statistic, p = statistics.friedman(LOSSES)
    # The paper does not correct for its ties: three of two classifiers, and one of all four.
    correction = 1 - (3 * (2**3 - 2) + (4**3 - 4)) / (14 * (4**3 - 4))
    assert statistic * correction == pytest.approx(9.28, abs=0.005)
    assert p < 0.05


def test_demsars_critical_difference():
    assert statistics.critical_difference(4, 14) == pytest.approx(1.25, abs=0.005)


def test_demsars_wilcoxon_test():
    plus, minus, p = statistics.signed_rank(statistics.advantages(LOSSES)[1, [0]])
    assert (plus[0], minus[0]) == (93, 12)
    assert p[0] < 0.05


def test_demsars_holm_procedure():
    adjusted = statistics.holm(np.array([0.607, 0.016, 0.019]))
    assert adjusted == pytest.approx([0.607, 0.048, 0.048])


@pytest.mark.parametrize("n", [3, 8, 30, 50])
def test_wilcoxon_equals_scipys_exact_test(n):
    differences = np.random.default_rng(n).normal(0.4, 1, (20, n))
    expected = stats.wilcoxon(differences, axis=1, method="exact").pvalue
    assert statistics.signed_rank(differences)[2] == pytest.approx(expected)


def test_wilcoxon_with_ties_and_zeros_equals_scipys_permutation_test():
    differences = np.random.default_rng(0).integers(-2, 4, (6, 8)).astype(float)
    method = stats.PermutationMethod()
    expected = [stats.wilcoxon(d, zero_method="zsplit", method=method).pvalue for d in differences]
    assert statistics.signed_rank(differences)[2] == pytest.approx(expected)


def test_wilcoxon_with_many_seeds_is_close_to_the_exact_test():
    differences = np.random.default_rng(0).normal(0.2, 1, (5, 60))
    expected = stats.wilcoxon(differences, axis=1, method="exact").pvalue
    assert statistics.signed_rank(differences)[2] == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("optimizers", [2, 3, 4, 6, 12, 15])
def test_the_seeds_needed_are_the_fewest_that_can_show_a_difference(optimizers):
    def sweep(seeds):
        losses = np.arange(optimizers)[:, None] * np.ones(seeds)
        return statistics.Pairs.test(statistics.advantages(losses)).better.any()

    needed = statistics.units_needed(optimizers)
    assert sweep(needed)
    assert not sweep(needed - 1)


def test_rounding_noise_and_infinities_tie():
    losses = np.array([[0.1 + 0.2, np.inf, np.inf], [0.3, np.inf, 1.0]])
    assert statistics.ranks(losses).tolist() == [[1.5, 1.5, 2], [1.5, 1.5, 1]]
    assert statistics.advantages(losses)[0, 1].tolist() == [0, 0, -np.inf]
    assert statistics.quantiles(losses, 0.75).tolist() == [np.inf, np.inf]


def test_intervals_cover_the_true_median():
    samples = np.random.default_rng(0).lognormal(size=(200, 30))
    low, high = statistics.interval(samples, np.median)
    assert 0.9 <= np.mean((low <= 1) & (high >= 1)) <= 0.99


@pytest.mark.parametrize(
    ("optimizers", "problems", "seeds", "shared"),
    [(2, 1, 10, 0), (2, 1, 30, 0), (4, 1, 15, 0), (2, 5, 12, 0), (2, 5, 12, 3)],
)
def test_identical_optimizers_rarely_have_a_winner(build, optimizers, problems, seeds, shared):
    """`shared` is luck that follows a seed from problem to problem, such as a good start."""
    rng, winners = np.random.default_rng(0), 0
    for _ in range(200):
        luck = shared * rng.normal(size=(optimizers, seeds))
        values = np.exp(luck + rng.normal(size=(problems, optimizers, seeds)))
        finals = {f"p{p}": {f"o{o}": v for o, v in enumerate(own)} for p, own in enumerate(values)}
        winners += compare(build.finals(finals)).winner is not None
    print(f"{winners} of 200")
    # At a true rate of 5%, 200 draws give more than 16 winners once in forty times.
    assert winners <= 16
