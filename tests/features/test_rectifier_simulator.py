import numpy as np
import pytest

from hpo.workloads.pwm_rectifier import simulator as sim


def steady(fault=0, load=np.inf, seconds=0.4):
    """The last 80 ms: whole periods of 25 Hz."""
    return sim.run(fault, sim.PEAK, load, 0.0, round(seconds / sim.PERIOD))[0][:, -8000:]


def amplitude(x, hertz):
    return 2 * abs(np.mean(x * np.exp(-2j * np.pi * hertz * np.arange(len(x)) / sim.RATE)))


def test_injection_appears_as_power_balance_and_modulation_predict():
    i_a, _, _, i_dc, bus = steady()
    assert amplitude(i_dc, 25) == pytest.approx(1.5 * sim.PEAK * 5 / 600, rel=0.05)
    assert [amplitude(i_a, 25), amplitude(i_a, 75)] == pytest.approx([2.5, 2.5], rel=0.05)
    assert bus.mean() == pytest.approx(600, abs=0.5)


def test_ten_ohms_draw_the_current_of_the_power_balance():
    expected = min(np.roots([-1.5 * 0.5, 1.5 * sim.PEAK, -36_000]))
    i_a, _, _, i_dc, _ = steady(load=10.0, seconds=0.8)
    assert amplitude(i_a, 50) == pytest.approx(expected, rel=0.005)
    assert i_dc.mean() == pytest.approx(60, rel=0.005)


def netlist(fault, duties):
    """Switches and diodes, driven by the gate signals that the controller chose."""
    lines = [
        f"C1 bus 0 {sim.CAPACITANCE} ic={sim.BUS}",
        "Rstar star 0 1e6",
        ".model sw SW(vt=0 ron=1m roff=1e6)",
        ".model d D(n=0.05 rs=1m)",
        ".options method=gear",
        f".tran 2u {len(duties) * sim.PERIOD} 0 2u uic",
    ]
    for k in range(3):
        middle = (np.arange(len(duties)) + 0.5) * sim.PERIOD
        half = duties[:, k].clip(5e-4, 1 - 5e-4) * sim.PERIOD / 2
        edges = np.column_stack([middle - half, middle + half]).reshape(-1, 1) + np.array(
            [-5e-9, 5e-9]
        )
        levels = np.resize([-1, 1, 1, -1], edges.size)
        gate = " ".join(f"{t:.10e} {v}" for t, v in zip(edges.ravel(), levels, strict=True))
        lines += [
            f"Vg{k} g{k} 0 PWL(0 -1 {gate})",
            f"Ve{k} e{k} star SIN(0 {sim.PEAK} 50 0 0 {90 - 120 * k})",
            f"R{k} e{k} m{k} {sim.RESISTANCE}",
            f"L{k} m{k} p{k} {sim.INDUCTANCE}",
            f"Du{k} p{k} bus d",
            f"Dl{k} 0 p{k} d",
            f"Su{k} bus p{k} g{k} 0 sw" * (fault != 2 * k + 1),
            f"Sl{k} p{k} 0 0 g{k} sw" * (fault != 2 * k + 2),
        ]
    return "\n".join(lines)


@pytest.mark.parametrize("fault", range(7))
def test_every_state_matches_ngspice(fault, ngspice, means):
    trace, duties = sim.run(fault, sim.PEAK, np.inf, 0.0, 200)
    time, *currents, bus = ngspice(netlist(fault, duties), "i(L0) i(L1) i(L2) v(bus)")
    edges = np.arange(trace.shape[1] + 1) / sim.RATE
    expected = np.array([means(time, i, edges) for i in currents])
    error = np.linalg.norm(trace[:3] - expected) / np.linalg.norm(expected)
    print(f"relative RMS error {error:.4f}")
    assert error < 0.03
    # The bus integrates the DC current, which is what the workload records.
    assert trace[4] == pytest.approx(means(time, bus, edges), abs=0.3)
    if fault:
        healthy = sim.run(0, sim.PEAK, np.inf, 0.0, 200)[0]
        assert np.linalg.norm(healthy[:3] - expected) > 0.2 * np.linalg.norm(expected)


def test_records_repeat_and_follow_their_settings():
    def record(**changes):
        return sim.records(1, 2, **{"load": None, "locked": True, "triggered": True} | changes)[
            :, 0
        ]

    usual = record()
    assert usual.shape == (2, 10_000)
    assert np.array_equal(usual, record())
    assert 0.8 < np.corrcoef(usual)[0, 1] < 1
    assert record(load=10.0).mean() == pytest.approx(60, rel=0.05)
    for other in record(locked=False), record(triggered=False):
        assert np.corrcoef(other, usual).min() < 0.8
