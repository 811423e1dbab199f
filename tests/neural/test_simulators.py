import shutil
import subprocess
from itertools import combinations

import numpy as np
import pytest

from hpo.workloads.analog_filter import circuit as biquad
from hpo.workloads.analog_filter.workload import AnalogFilter
from hpo.workloads.npc_inverter.circuit import DISTINCT, MODES, Circuit, currents
from hpo.workloads.npc_inverter.recordings import Recorder
from hpo.workloads.npc_inverter.workload import NpcInverter

needs_ngspice = pytest.mark.skipif(not shutil.which("ngspice"), reason="ngspice is not installed")


@needs_ngspice
@pytest.mark.parametrize("fault", biquad.FAULTS)
def test_filter_matches_ngspice(fault, tmp_path):
    values = biquad.draw(biquad.FAULTS[fault], 1, "uniform", np.random.default_rng(len(fault)))
    amplifiers = {"n1": "bp", "n2": "lp", "n3": "inv", "n4": "out"}
    netlist = [
        "biquad",
        "Vin in 0 pulse(0 5 0.4995u 1n 1n 9.999u 1)",
        *(f"{name} {a} {b} {values[name][0]}" for name, (_, a, b) in biquad.PARTS.items()),
        *(f"E{minus} {out} 0 0 {minus} 1e8" for minus, out in amplifiers.items()),
        *(".control", "tran 50n 300u 0 50n", "wrdata out v(out)", "quit", ".endc", ".end"),
    ]
    (tmp_path / "biquad.cir").write_text("\n".join(netlist))
    subprocess.run(["ngspice", "-b", "biquad.cir"], cwd=tmp_path, check=True, capture_output=True)
    times = np.arange(300) * 1e-6
    theirs = np.interp(times, *np.loadtxt(tmp_path / "out").T)
    np.testing.assert_allclose(biquad.pulse_response(values, times)[0], theirs, atol=2e-4)


def test_tolerance_laws():
    rng = np.random.default_rng(0)
    gaussian, uniform = (biquad.draw({"C1": 3e-9}, 20_000, x, rng) for x in ("gaussian", "uniform"))
    assert gaussian["R1"].std() / 6.2e3 == pytest.approx(0.05 / 3, rel=0.03)
    assert [uniform["C1"].min() * 1e9, uniform["C1"].max() * 1e9] == pytest.approx([2.7, 3.3], 1e-3)


def test_paper_scale_has_the_published_sizes():
    signals = AnalogFilter(scale="paper").simulate(map)
    assert (signals.x.shape, signals.rate) == ((1400, 1, 1000), 1e6)
    signals = NpcInverter(scale="paper", runs=3).simulate(map)
    assert (signals.x.shape, signals.rate) == ((19 * 3, 3, 2000), 20e3)


@needs_ngspice
@pytest.mark.parametrize(
    "mode", ["healthy", "Sa1", "Sb2", "Sc3", "Sa4", "Sb1+Sb4", "Sc2+Sc3", "Sa1+Sa2", "Sa2+Sb3"]
)
def test_inverter_matches_ngspice(npc_ngspice, mode):
    circuit = Circuit(phase=0.3)
    theirs = npc_ngspice(circuit, mode, np.arange(1, 441) / 20e3)
    ours = currents(circuit, mode, 1 / 20e3, 440, 20e3)
    assert np.linalg.norm(ours - theirs) < 0.01 * np.linalg.norm(theirs)


def test_healthy_current_has_the_amplitude_of_the_phasor():
    x = currents(Circuit(), "healthy", 0.06, 400, 20e3)
    expected = 0.8 * 100 / abs(10 + 2j * np.pi * 50 * 5e-3)
    np.testing.assert_allclose(abs(np.fft.rfft(x)[:, 1]) / 200, expected, rtol=0.005)


def test_of_the_73_modes_only_the_six_same_half_pairs_repeat_another():
    x = {mode: currents(Circuit(), mode, 0.02, 100, 5e3) for mode in MODES}
    assert (len(x), len(set(DISTINCT))) == (73, 19)
    assert max(abs(each.sum(0)).max() for each in x.values()) < 1e-9
    close = 0.05 * np.linalg.norm(x["healthy"])
    same = {(a, b) for a, b in combinations(MODES, 2) if np.linalg.norm(x[a] - x[b]) < close}
    pairs = [(2, 1, 2), (3, 3, 4)]
    assert same == {(f"S{p}{a}", f"S{p}{b}+S{p}{c}") for p in "abc" for a, b, c in pairs}


def test_noise_has_the_asked_power():
    clean, noisy = (Recorder(4, 1000, 20e3, snr=snr)("Sa2") for snr in (None, 10))
    ratio = np.mean(clean**2) / np.mean((noisy - clean) ** 2)
    assert 10 * np.log10(ratio) == pytest.approx(10, abs=0.2)


@pytest.mark.parametrize(
    ("condition", "amperes"),
    [
        ("load", [2.0, 4.0, 6.0, 7.9]),
        ("modulation", [5.9, 6.9, 7.9, 8.9]),
        ("voltage", [6.3, 7.4, 8.4, 9.5]),
    ],
)
def test_mixed_conditions_step_through_their_levels(condition, amperes):
    x = Recorder(4, 100, 2500, condition)("healthy")
    np.testing.assert_allclose(np.sqrt(2 * np.mean(x**2, (1, 2))), amperes, rtol=0.07)


def test_mixed_frequencies():
    x = Recorder(4, 250, 2500, "frequency")("healthy")
    assert (abs(np.fft.rfft(x[:, 0])).argmax(1) * 10).tolist() == [30, 40, 50, 60]
