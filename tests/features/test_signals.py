import antropy
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PyEMD import EMD

from hpo.errors import InputError
from hpo.workloads.charging_module.features import StateFeatures
from hpo.workloads.pwm_rectifier.features import ModeFeatures, describe
from hpo.workloads.signals import (
    decompose,
    emd,
    lempel_ziv,
    meemd,
    permutation_entropy,
    sample_entropy,
    wavelet_packets,
)
from hpo.workloads.signals.windows import WindowFeatures

TIME = np.arange(2000) / 2000
FAST, SLOW = np.sin(2 * np.pi * 61.3 * TIME), 2 * np.sin(2 * np.pi * 5 * TIME)
AWKWARD = {
    "zeros": np.zeros(50),
    "constant": np.full(50, 0.1),
    "one sample": np.ones(1),
    "short": np.array([1.0, -2.0, 3.0]),
    "monotonic": np.arange(50.0) ** 2,
    "step": np.repeat([0.0, 1.0], 25),
    "alternating": np.resize([1.0, -1.0], 50),
    "spike": np.eye(50)[20],
}


def noise(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def reference(x, max_imfs=-1, **options):
    peer = EMD(**options)
    peer(x, max_imf=max_imfs)
    return np.vstack(peer.get_imfs_and_residue())


@pytest.mark.parametrize("n", [2000, 10_000])
def test_emd_matches_pyemd_on_long_signals(n):
    x = np.resize(FAST + SLOW, n) + 0.1 * noise(n)
    np.testing.assert_allclose(emd(x, 6), reference(x, 6), rtol=0, atol=1e-9)


@pytest.mark.parametrize("siftings", [None, 5])
def test_emd_matches_pyemd_where_the_ends_matter(siftings):
    for n in range(5, 125, 2):
        x = noise(n, n).cumsum() if n % 3 else noise(n, n)
        expected = reference(x, FIXE=siftings or 0)
        np.testing.assert_allclose(emd(x, siftings=siftings), expected, rtol=0, atol=1e-9)


def test_emd_matches_pyemd_on_plateaus():
    x = np.concatenate([[-3, -2, -1], np.round(3 * (FAST + SLOW))[:600]])
    np.testing.assert_allclose(emd(x, 4), reference(x, 4), rtol=0, atol=1e-9)


@pytest.mark.parametrize("unit", [1.0, 1e-9, 1e150])
def test_emd_separates_two_tones_in_any_unit(unit):
    fast, *slower = emd((FAST + SLOW) * unit)[:, 300:-300] / unit
    assert fast == pytest.approx(FAST[300:-300], abs=0.05)
    assert np.corrcoef(slower[0], SLOW[300:-300])[0, 1] > 0.98


def test_meemd_splits_off_bursts_that_mix_the_modes_of_emd():
    x = SLOW + 0.2 * noise(2000) * (np.sin(2 * np.pi * 3 * TIME) > 0.8)
    assert emd(x)[0].std() > 5 * meemd(x)[0].std()
    assert permutation_entropy(meemd(x)[0], 6) > 0.6
    # With a threshold that nothing exceeds, no component is abnormal and plain EMD is left.
    plain = emd((x - x.mean()) / x.std(), 3, siftings=10)[:3] * x.std()
    np.testing.assert_allclose(meemd(x, 3, threshold=1)[:3], plain, atol=1e-9)


@pytest.mark.parametrize("method", ["meemd", "eemd", "ceemdan"])
def test_ensembles_are_seeded(method):
    x = noise(100)
    first, again, other = (decompose(x, 3, method, 1, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert first.sum(0) == pytest.approx(x)
    assert np.all(first.std(1) > 0.01)


@pytest.mark.parametrize("method", ["emd", "meemd", "eemd", "ceemdan"])
@pytest.mark.parametrize("x", AWKWARD.values(), ids=AWKWARD)
def test_awkward_signals_decompose(x, method):
    parts = decompose(x, 6, method, 1)
    assert parts.shape == (7, len(x))
    assert parts.sum(0) == pytest.approx(x)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(arrays(float, st.integers(1, 80), elements=st.floats(-1e6, 1e6) | st.sampled_from([0, 1])))
def test_any_signal_is_left_alone_and_is_the_sum_of_its_parts(x):
    x.setflags(write=False)
    for parts in emd(x, 8), meemd(x, 8, pairs=1), decompose(x, 3):
        assert parts.sum(0) == pytest.approx(x, abs=1e-9 * abs(x).max())
    assert np.isfinite([sample_entropy(x), permutation_entropy(x), lempel_ziv(x)]).all()


@pytest.mark.parametrize("x", AWKWARD.values(), ids=AWKWARD)
@pytest.mark.parametrize(
    "extractor",
    [
        ModeFeatures(("a", "b"), 1.0, pairs=1),
        StateFeatures(("a", "b")),
        StateFeatures(("a", "b"), "wavelet"),
        WindowFeatures(("a", "b")),
    ],
    ids=["modes", "entropies", "wavelets", "windows"],
)
def test_features_are_finite_and_of_fixed_width(extractor, x):
    features = extractor(np.array([[x, -x]], np.float32))
    assert features.shape == (1, len(set(extractor.names)))
    assert np.isfinite(features).all()


@pytest.mark.parametrize("order", [1, 2, 3])
def test_sample_entropy_equals_antropy(order):
    for x in noise(300), noise(2000).cumsum(), np.round(3 * noise(500)), FAST + SLOW:
        assert sample_entropy(x, order) == pytest.approx(
            antropy.sample_entropy(x, order), abs=1e-12
        )
    ties = np.round(3 * noise(500))
    expected = antropy.sample_entropy(ties, order, tolerance=2.0)
    assert sample_entropy(ties, order, tolerance=2) == pytest.approx(expected, abs=1e-12)


def test_sample_entropy_of_long_white_noise_is_the_known_value():
    expected = -np.log(0.11246)  # the chance that two normal samples lie within 0.2
    assert sample_entropy(noise(70_000)) == pytest.approx(expected, abs=0.01)


def test_sample_entropy_without_matches_is_its_upper_bound():
    assert sample_entropy(np.arange(10.0), tolerance=0.5) == pytest.approx(np.log(8 * 7 / 2))
    assert sample_entropy(np.ones(10)) == 0


def test_permutation_entropy_and_complexity_equal_antropy():
    for n in range(20, 400, 7):
        x = np.round(noise(n, n).cumsum() if n % 2 else noise(n, n))
        expected = antropy.perm_entropy(x, 5, 2, normalize=True)
        assert permutation_entropy(x, 5, 2) == pytest.approx(expected)
        assert lempel_ziv(x) == pytest.approx(antropy.lziv_complexity(x > np.median(x), True))


@pytest.mark.parametrize("band", range(8))
def test_wavelet_packets_keep_the_energy_and_order_their_bands(band):
    x = np.sin(np.pi * (band + 0.5) / 8 * np.arange(403))
    energy = np.square(wavelet_packets(x, 3)).sum(-1)
    assert energy.sum() == pytest.approx(x @ x)
    assert energy.argmax() == band


def test_the_seventeen_features_of_a_sine():
    found = {k: v[0] for k, v in describe(SLOW[None], 2000.0).items()}
    expected = {
        "energy": 4000,
        "rms": np.sqrt(2),
        "kurtosis": -1.5,
        "kurtosis index": 1.5,
        "shape factor": np.pi / np.sqrt(8),
        "impulse index": np.pi / 2,
        "peak index": np.sqrt(2),
        "frequency centre": 5,
        "mean square frequency": 25,
    }
    assert len(found) == 17
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3)


def test_window_features_measure_a_modulated_pair_of_phases():
    t = np.arange(4000) / 1000
    carrier = np.cos(2 * np.pi * 48.3 * t - np.array([[0], [2.0]])) * [[10], [8]]
    extractor = WindowFeatures(("a", "b"), 1000.0)
    x = carrier * (1 + 0.03 * np.cos(2 * np.pi * 1.9 * t))
    found = dict(zip(extractor.names, extractor(x[None])[0], strict=True))
    expected = {
        "a line frequency": 48.3,
        "a line amplitude": 10,
        "a modulation depth": 0.03,
        "a modulation frequency": 1.9,
        "a amplitude of next": 0.8,
        "a cosine to next": np.cos(2),
        "a sine to next": -np.sin(2),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: emd([1, np.nan, 2]), "sample 1 "),
        (lambda: emd(np.ones((2, 9))), r"shape \(2, 9\)"),
        (lambda: emd([]), "one signal"),
        (lambda: emd(FAST, 0), "max_imfs"),
        (lambda: meemd(FAST, threshold=60), "threshold"),
        (lambda: decompose(FAST, 3, "ceemd"), "Did you mean"),
        (lambda: sample_entropy(FAST * 1j), "real numbers"),
        (lambda: sample_entropy(FAST, r=np.nan), "at least 0"),
        (lambda: permutation_entropy(FAST, 1), "order"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
