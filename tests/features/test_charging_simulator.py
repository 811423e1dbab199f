import numpy as np
import pytest
from scipy.integrate import solve_ivp

from hpo.workloads.charging_module import simulator as sim

CYCLES = slice(sim.BEFORE - sim.STEADY, sim.BEFORE)


def traced(code, grid=220.0, output=220.0):
    trace = sim.run(code, grid, output, 0.0, sim.PARTS, sim.PARTS)
    return dict(zip(sim.TRACED, trace, strict=True))


@pytest.mark.parametrize(("grid", "output"), [(220.0, 220.0), (187.0, 286.0), (264.0, 198.0)])
def test_healthy_module_regulates_and_balances_its_power(grid, output):
    s = {name: x[-sim.STEADY :] for name, x in traced(0, grid, output).items()}
    assert s["v_b"].mean() == pytest.approx(700, rel=1e-3)
    assert s["io"].mean() == pytest.approx(4, rel=1e-3)
    assert s["v_r"].mean() == pytest.approx(3 * np.sqrt(6) / np.pi * grid, rel=1e-3)
    delivered = s["uo"] * s["io"] + 0.3 * s["i_b"] ** 2 + 0.5 * s["i_r"] ** 2
    assert 3 * np.mean(s["uA"] * s["iA"]) == pytest.approx(delivered.mean(), rel=0.01)


def test_temperatures_solve_the_thermal_equation():
    rises, loss = np.array([10.0, 9.0]), np.array([0.0, 4.0])
    time = np.arange(sim.LENGTH) / sim.THERMAL_RATE
    solved = solve_ivp(
        lambda _, t: (25 + rises * loss - t) / 10, (0, 20), 25 + rises, t_eval=time, rtol=1e-9
    )
    assert sim.temperatures(25, rises, loss) == pytest.approx(solved.y, abs=1e-4)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (0, [1, 1, 1, 1, 1, 1]),
        (1, [0, 4, 1, 1, 1, 1]),
        (8, [0, 0, 0, 0, 0.1, 0.1]),
        (11, [1, 1, 0, 4, 0, 4]),
        (13, [1, 1, 4, 0, 4, 0]),
        (16, [0, 0, 0.2, 0.2, 0.2, 0.2]),
    ],
)
def test_losses_follow_the_currents(code, expected):
    trace = np.array(list(traced(code).values()))
    assert sim.losses(code, trace) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("phase", range(3))
def test_a_lost_phase_carries_nothing(phase):
    s = traced(sim.PHASE_A + phase)
    peaks = [abs(s[f"i{name}"][sim.BEFORE :]).max() for name in "ABC"]
    assert peaks.pop(phase) == 0
    assert min(peaks) > 1


def test_all_states_differ_and_give_finite_records():
    assert len(set(sim.CLASSES)) == 24
    records = np.array([sim.records(code, 1) for code in range(24)])
    assert records.shape == (24, 1, 12, 400)
    assert np.isfinite(records).all()


def after_fault(code, name, samples):
    """A signal at the middle of each of its first sampling intervals."""
    x = traced(code)[name][sim.BEFORE :][: samples + 1]
    return (x[1:] + x[:-1]) / 2, np.arange(samples + 1) / sim.RATE


def resonant_stage(code):
    """A square wave at 50 kHz, a resonant tank and a centre-tapped rectifier, in closed loop."""
    inductor = sim.PARTS[3] * 4 / np.pi**2  # the tank whose first harmonic gives the averaged L, R
    shorted = max(code - sim.NO_OUTPUT, 0)
    return f"""
        Vs s 0 PULSE(-1 1 0 50n 50n 9.95u 20u)
        Bg 0 gain I=300/700*(4-i(Vb))
        Cg gain 0 1 ic={222 / 700}
        Bp p 0 V=v(s)*v(gain)*{0 if shorted else 700}
        Rr p a {sim.PARTS[4] * 8 / np.pi**2}
        Lr a b {inductor}
        Cr b c {1 / (2 * np.pi * 50e3) ** 2 / inductor}
        Lm c 0 2m ic=-0.55
        Rm c 0 100k
        E3 w3 0 c 0 1
        E4 w4 0 c 0 -1
        V3 w3 x3 0
        V4 w4 x4 0
        F3 c 0 V3 1
        F4 c 0 V4 -1
        {"D3 x3 o d" if code in (0, sim.HALF_WAVE) else "R3 x3 0 1e9"}
        {"D4 x4 o d" if code == 0 else "R4 x4 0 1e9"}
        {chr(10).join(f"Lw{k} o y{k} 1m{chr(10)}Rw{k} y{k} 0 0.2" for k in range(shorted))}
        Co o 0 2.2m ic=220
        Df o f d
        Rf f battery 0.5
        Rb o battery 50
        Vb battery 0 218
        .model d D(n=0.01 rs=1m)
        .tran 0.25u 4m 0 0.25u uic
    """


@pytest.mark.parametrize("code", [0, sim.NO_OUTPUT, sim.ONE_SHORT, sim.TWO_SHORT])
def test_output_current_matches_a_switched_resonant_stage(code, ngspice, means):
    ours, edges = after_fault(code, "io", 80)
    expected = means(*ngspice(resonant_stage(code), "i(Vb)"), edges)
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    print(f"relative RMS error {error:.4f}")
    assert error < 0.05


def test_one_open_diode_keeps_charging_at_a_lower_current(ngspice, means):
    ours, edges = after_fault(sim.HALF_WAVE, "io", 80)
    expected = means(*ngspice(resonant_stage(sim.HALF_WAVE), "i(Vb)"), edges)
    assert 1 < ours.mean() < 3
    assert 1 < expected.mean() < 3


@pytest.mark.xfail(
    strict=True,
    raises=AssertionError,
    reason="the averaged model charges at 2.46 A, and the switched stage at 1.83 A",
)
def test_one_open_diode_matches_a_switched_resonant_stage(ngspice, means):
    ours, edges = after_fault(sim.HALF_WAVE, "io", 80)
    expected = means(*ngspice(resonant_stage(sim.HALF_WAVE), "i(Vb)"), edges)
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    print(f"means {ours.mean():.2f} and {expected.mean():.2f} A, relative RMS error {error:.4f}")
    assert error < 0.05


def test_open_boost_diode_matches_a_switched_boost_stage(ngspice, means):
    s = {name: x[sim.BEFORE] for name, x in traced(sim.DB_OPEN).items()}
    mean = traced(0)["i_b"][CYCLES].mean()
    phases = "\n".join(
        f"V{k} u{k} star SIN(0 311.127 50 0 0 {90 - 120 * k})\nDu{k} u{k} r d\nDl{k} 0 u{k} d"
        for k in range(3)
    )
    time, current, bus = ngspice(
        f"""{phases}
        Rstar star 0 1e6
        Rb r a 0.3
        Lb a sw 2m ic={s["i_b"]}
        Bsum 0 sum I=2*(700-v(bus))
        Csum sum 0 1 ic={mean}
        Bd duty 0 V=1-(v(r)-20*(0.05*(700-v(bus))+v(sum)-i(Lb)))/v(bus)
        Vc carrier 0 PULSE(0 1 0 4.999u 4.999u 2n 10u)
        S0 sw 0 duty carrier sw
        Dclamp sw clamp d
        Vclamp clamp 0 750
        Cb bus 0 940u ic={s["v_b"]}
        Bg 0 gain I=300/700*(4-i(Vb))
        Cg gain 0 1 ic={s["M"]}
        Bload bus 0 I=v(gain)*i(Lr)
        Bp p 0 V=v(gain)*v(bus)
        Rr p q 0.5
        Lr q o 0.1m ic={s["i_r"]}
        Co o 0 2.2m ic={s["uo"]}
        Ro o battery 0.5
        Vb battery 0 218
        .model sw SW(vt=0 vh=1m ron=1m roff=1e6)
        .model d D(n=0.05 rs=1m)
        .options method=gear
        .tran 0.1u 4m 0 0.1u uic""",
        "i(Lb) v(bus)",
    )
    ours, edges = after_fault(sim.DB_OPEN, "i_b", 80)
    expected = means(time, current, edges)
    error = np.linalg.norm(ours - expected) / np.linalg.norm(expected)
    print(f"relative RMS error {error:.4f}")
    assert error < 0.03
    assert after_fault(sim.DB_OPEN, "v_b", 80)[0] == pytest.approx(means(time, bus, edges), abs=0.3)
