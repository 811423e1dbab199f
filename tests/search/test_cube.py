from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from hpo.search.cube import Cube, decode, encode

ends, widths = st.integers(-(10**6), 10**6), st.integers(0, 1000)
distributions = st.one_of(
    st.builds(lambda a, w: FloatDistribution(a / 7, (a + w) / 7), ends, widths),
    st.builds(
        lambda a, w: FloatDistribution(a, a * (1 + w), log=True), st.floats(1e-30, 9), widths
    ),
    st.builds(lambda a, w: FloatDistribution(a / 10, (a + w) / 10, step=0.1), ends, widths),
    st.builds(
        lambda a, w, s: IntDistribution(a, a + w * s, step=s), ends, widths, st.integers(1, 9)
    ),
    st.builds(lambda a, w: IntDistribution(a, a + w, log=True), st.integers(1, 99), widths),
    st.just(CategoricalDistribution([None, "a", 2, 0.5, True])),
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(distributions, st.floats(-1, 1))
def test_values_are_valid_and_can_be_found_again(distribution, coordinate):
    value = decode(distribution, coordinate)
    assert distribution._contains(distribution.to_internal_repr(value))
    assert Cube({"p": distribution}).decode(np.array([[coordinate]])) == [{"p": value}]
    found = decode(distribution, encode(distribution, value))
    assert found == (pytest.approx(value, rel=1e-9) if isinstance(value, float) else value)


@pytest.mark.parametrize(
    "distribution",
    [
        IntDistribution(2, 8, step=2),
        FloatDistribution(0, 3, step=1),
        CategoricalDistribution("abcd"),
    ],
)
def test_every_discrete_value_gets_an_equal_share(distribution):
    shares = Counter(decode(distribution, u) for u in np.arange(-0.995, 1, 0.01))
    assert list(shares.values()) == [50] * 4
    assert Cube({"p": distribution}).grid == [0.5]


def test_a_log_scale_has_exact_ends_and_a_geometric_middle():
    distribution = FloatDistribution(1e-5, 0.1, log=True)
    assert [decode(distribution, u) for u in (-1, 0, 1)] == [1e-5, pytest.approx(1e-3), 0.1]


def test_a_value_outside_the_space_goes_to_a_face_or_has_no_coordinate():
    assert encode(FloatDistribution(0, 1), 7) == 1
    assert np.isnan(encode(CategoricalDistribution("ab"), "z"))
