import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.utils.estimator_checks import check_estimator

from hpo.errors import InputError
from hpo.workloads.estimators import (
    BoostedTreesClassifier,
    DBNClassifier,
    DSHAPSelector,
    ELMClassifier,
    ExtraTreesSelector,
    HKELMClassifier,
    PermutationSelector,
    SHAPSelector,
)
from hpo.workloads.estimators.dbn import loss_and_gradient
from hpo.workloads.estimators.selection import interactions

X, Y = make_classification(400, 8, n_informative=5, n_classes=3, class_sep=2, random_state=0)
X /= 5
NOT_COUNTS = ("random_state", "n_jobs")


@pytest.mark.parametrize(
    "estimator",
    [
        HKELMClassifier(),
        HKELMClassifier(max_exact=0, centres=15),
        ELMClassifier(),
        DBNClassifier((8, 5), pretrain_epochs=3),
        BoostedTreesClassifier(20, 0.2),
        DSHAPSelector(2, iterations=2),
        SHAPSelector(2),
        PermutationSelector(2),
        ExtraTreesSelector(2, n_estimators=3),
    ],
    ids=repr,
)
def test_scikit_learns_checks(estimator):
    check_estimator(estimator, on_skip=None)


@pytest.mark.parametrize("seed", range(5))
def test_hkelm_equals_kernel_ridge(seed):
    c, sigma, m, n, mix = np.random.default_rng(seed).uniform(0.1, 1, 5) * [1000, 2, 2, 2, 1]
    train, test, d = X[:300], X[300:], seed + 1

    def kernel(a):
        local = rbf_kernel(a, train, 1 / (2 * sigma**2))
        return mix * local + (1 - mix) * polynomial_kernel(a, train, d, m, n)

    peer = KernelRidge(1 / c, kernel="precomputed").fit(kernel(train), np.eye(3)[Y[:300]])
    for gram in None, train @ train.T:
        ours = HKELMClassifier(c, sigma, m, n, d, mix).fit(train, Y[:300], gram=gram)
        np.testing.assert_allclose(ours.outputs(test), peer.predict(kernel(test)), atol=1e-7)


def test_reduced_hkelm_is_exact_if_its_centres_span_the_kernel():
    exact, reduced = (HKELMClassifier(mix=0.0, max_exact=0, centres=k).fit(X, Y) for k in (400, 60))
    assert len(reduced.centres_) == 60
    np.testing.assert_allclose(reduced.outputs(X), exact.outputs(X), atol=1e-5)


def test_reduced_hkelm_keeps_centres_of_a_rare_class():
    x, y = np.vstack([X, np.full((2, 8), 3.0)]), np.append(Y, [3, 3])
    assert list(HKELMClassifier(mix=1.0, max_exact=0, centres=20).fit(x, y).predict(x[-2:])) == [
        3,
        3,
    ]


def test_hkelm_survives_the_corner_of_its_space_on_repeated_rows():
    model = HKELMClassifier(1e5, 10.0, 10.0, 5.0, 5, 0.0).fit(np.vstack([X, X]) * 5, np.tile(Y, 2))
    assert model.score(X * 5, Y) > 0.95


def test_dbn_gradient_is_the_slope_of_its_loss():
    shapes = [(9, 4), (5, 3), (4, 3)]
    flat = np.random.default_rng(0).normal(size=sum(a * b for a, b in shapes))
    slope = approx_fprime(flat, lambda w: loss_and_gradient(w, shapes, X, Y, 2.0)[0])
    assert loss_and_gradient(flat, shapes, X, Y, 2.0)[1] == pytest.approx(slope, abs=1e-6)


def test_pretraining_learns_the_inputs_and_is_where_fine_tuning_starts():
    x, y = load_digits(return_X_y=True)
    model = DBNClassifier((40, 20), epochs=40).fit(x[::2], y[::2])
    assert model.score(x[1::2], y[1::2]) > 0.93
    assert [errors[-1] < 0.7 * errors[0] for errors in model.reconstruction_errors_] == [True, True]
    assert list(model.embeddings(x[:2])) == ["input", "hidden 1", "hidden 2"]
    pretrained, plain = (
        DBNClassifier((40,), pretrain_epochs=k, epochs=5).fit(x, y).history_["training loss"][-1]
        for k in (30, 0)
    )
    assert pretrained != plain


def test_given_initial_weights_replace_the_random_ones():
    weights = np.linspace(-1, 1, 9 * 4 + 5 * 3)
    first, second = (
        DBNClassifier((4,), 0, epochs=3, initial_weights=weights, random_state=seed).fit(X, Y)
        for seed in (1, 2)
    )
    assert np.array_equal(first.predict_proba(X), second.predict_proba(X))


@pytest.mark.parametrize(
    "change",
    [
        {"n_estimators": 5},
        {"learning_rate": 0.3},
        {"max_depth": 2},
        {"min_samples_split": 60},
        {"min_samples_leaf": 30},
        {"max_features": "all"},
        {"subsample": 0.5},
    ],
    ids=str,
)
def test_each_boosting_parameter_acts(change):
    usual, changed = (
        BoostedTreesClassifier(**{"n_estimators": 10} | c).fit(X, Y) for c in ({}, change)
    )
    assert not np.allclose(usual.predict_proba(X), changed.predict_proba(X))


def test_interactions_sum_to_lightgbms_shap_values_class_by_class():
    trees = BoostedTreesClassifier(10).fit(X, Y)
    expected = trees.booster_.predict(X[:20], pred_contrib=True).reshape(20, 3, 9)[..., :-1]
    summed = np.stack([pairs.sum(2) for pairs in interactions(trees, X[:20])], axis=1)
    np.testing.assert_allclose(summed, expected, atol=1e-9)


@pytest.mark.parametrize(
    "selector", [DSHAPSelector, SHAPSelector, PermutationSelector, ExtraTreesSelector]
)
def test_selectors_find_the_features_that_matter(selector):
    x = np.random.default_rng(0).normal(size=(300, 80))
    fitted = selector(2).fit(x, (x[:, 7] > 0) + 2 * (x[:, 70] > 0))
    assert list(fitted.get_support(indices=True)) == [7, 70]
    assert fitted.feature_importances_.sum() == pytest.approx(1)


def test_dshap_shrinks_in_rounds_and_credits_interaction():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 8))
    y = x[:, 0] + 0.8 * x[:, 1] * (x[:, 2] + 0.2) + np.random.default_rng(1).logistic(0, 0.7, 2000)
    assert [len(kept) for kept in DSHAPSelector(1).fit(x, y > 0).rounds_] == [4, 2, 1]
    with_pairs, plain = (
        s(8).fit(x, y > 0).feature_importances_ for s in (DSHAPSelector, SHAPSelector)
    )
    assert with_pairs[1] / with_pairs[0] > 1.3 * plain[1] / plain[0]


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (HKELMClassifier(d=2.5), "d must be a whole number"),
        (HKELMClassifier(mix=2), "mix must be a number of at least 0 and at most 1"),
        (HKELMClassifier(C=0), "C must be a number above 0"),
        (DBNClassifier((4, 0)), "hidden size"),
        (BoostedTreesClassifier(max_features="sqr"), "Did you mean 'sqrt'"),
        (DSHAPSelector(0), "k must"),
    ],
)
def test_bad_settings_are_named(estimator, message):
    with pytest.raises(InputError, match=message):
        estimator.fit(X, Y)


@pytest.mark.parametrize(
    "estimator",
    [
        HKELMClassifier(max_exact=0, centres=15),
        ELMClassifier(20),
        DBNClassifier((4,), pretrain_epochs=2, epochs=3),
        BoostedTreesClassifier(3),
        DSHAPSelector(2, iterations=1),
    ],
    ids=repr,
)
def test_counts_may_be_given_as_whole_floats(estimator):
    settings = estimator.get_params(deep=False)
    counts = [name for name, value in settings.items() if isinstance(value, int)]
    floats = {name: float(settings[name]) for name in counts if name not in NOT_COUNTS}
    expected = clone(estimator).fit(X, Y)
    actual = clone(estimator).set_params(**floats).fit(X, Y)
    method = "predict_proba" if hasattr(estimator, "predict_proba") else "transform"
    np.testing.assert_array_equal(getattr(actual, method)(X), getattr(expected, method)(X))
