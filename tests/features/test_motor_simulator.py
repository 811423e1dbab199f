import numpy as np
import pytest

from hpo.workloads.rotor_bars import simulator as sim

RATE, STEPS = 2000, 20
SUPPLY = 100 * np.pi * sim.FLUX


def settled(broken, load=0.0, speed=sim.SPEED, supply=0.0):
    trace = sim.run(sim.asymmetry(broken), load, speed, 0.3, 1.0, 5.0, STEPS, supply)
    return dict(zip(sim.CHANNELS, trace[:, RATE:], strict=True))


def spectrum(x):
    taper = np.blackman(len(x))
    return np.fft.rfftfreq(2**17, 1 / RATE), 2 * abs(np.fft.rfft(x * taper, 2**17)) / taper.sum()


def sidebands(signals):
    """The current's lines at (1 ∓ 2s)f, in dB relative to the fundamental."""
    hertz, height = spectrum(signals["Ia"])
    f = hertz[height.argmax()]
    slip = 1 - sim.POLE_PAIRS * signals["speed"].mean() / (2 * np.pi * f)
    lines = [height[abs(hertz - (1 + side * slip) * f) < 0.1].max() for side in (-2, 2)]
    return 20 * np.log10(np.array(lines) / height.max())


def test_healthy_machine_matches_its_equivalent_circuit():
    slip, w = 0.05, 100 * np.pi
    leakage, magnetising = 1j * w * (sim.SELF - sim.MUTUAL), 1j * w * sim.MUTUAL
    rotor = sim.ROTOR / slip + leakage
    current = SUPPLY / (sim.STATOR + leakage + 1 / (1 / magnetising + 1 / rotor))
    power = 1.5 * abs(current * magnetising / (magnetising + rotor)) ** 2 * sim.ROTOR / slip
    signals = settled(0, speed=(1 - slip) * w / sim.POLE_PAIRS, supply=SUPPLY)
    assert spectrum(signals["Ia"])[1].max() == pytest.approx(abs(current), rel=0.01)
    assert signals["torque"].mean() == pytest.approx(power * sim.POLE_PAIRS / w, rel=0.01)


@pytest.mark.parametrize("broken", [1, 2, 3])
def test_at_fixed_speed_only_the_lower_sideband_exists(broken):
    lower, upper = sidebands(settled(broken, supply=SUPPLY))
    print(f"{lower:.1f} {upper:.1f} dB")
    assert lower == pytest.approx(20 * np.log10(broken / (sim.BARS - 2 * broken)), abs=1.5)
    assert upper < -80


@pytest.mark.parametrize("share", [0.25, 1.0])
def test_under_torque_control_both_sidebands_grow_with_the_fault(share):
    levels = np.array([sidebands(settled(broken, share * sim.TORQUE)) for broken in range(4)])
    print(levels.round(1))
    assert (levels[0] < -55).all()
    assert (levels[1] > -40).all()
    assert (np.diff(levels, axis=0) > 3).all()


def test_full_load_gives_the_ratings():
    signals = settled(0, sim.TORQUE)
    hertz, height = spectrum(signals["Ia"])
    assert signals["speed"].mean() == pytest.approx(sim.SPEED, rel=1e-3)
    assert signals["torque"].mean() == pytest.approx(49 + 0.005 * 147, rel=1e-3)
    assert height.max() / np.sqrt(2) == pytest.approx(13.5, rel=0.03)
    assert 1 - sim.SPEED / (np.pi * hertz[height.argmax()]) == pytest.approx(0.0667, rel=0.1)
