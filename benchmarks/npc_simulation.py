"""The time to simulate the paper-size NPC data set on two cores, and ngspice's time for one run.

The tests compare the currents with this netlist.
"""

import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from hpo.workloads.npc_inverter.circuit import BALANCING, CARRIER, Circuit, currents
from hpo.workloads.npc_inverter.recordings import SETTLE
from hpo.workloads.npc_inverter.workload import NpcInverter


def ngspice(circuit, mode, times):
    """The phase currents of a device-level netlist with its split DC link, as (3, times)."""
    half, period = circuit.voltage / 2, 1 / CARRIER
    lines = [
        "NPC inverter",
        f"Vdc p n {circuit.voltage}",
        f"Cu p 0 {circuit.capacitance} ic={half}",
        f"Cl 0 n {circuit.capacitance} ic={half}",
        f"Ru p 0 {BALANCING}",
        f"Rl 0 n {BALANCING}",
        f"Vupper upper 0 pulse(0 1 0 {period / 2} {period / 2 - 1e-9} 1n {period})",
        "Vlower upper lower 1",
        "Rstar star 0 1meg",
        ".model switch sw(vt=0 ron=1m roff=1meg)",
        ".model diode d(is=1m n=0.1 rs=1m)",
    ]
    for k, leg in enumerate("abc"):
        degrees = np.degrees(circuit.phase) - 120 * k
        nodes, wanted = ["p", f"{leg}u", leg, f"{leg}l", "n"], f"ref{leg}"
        gates = [f"{wanted} upper", f"{wanted} lower", f"upper {wanted}", f"lower {wanted}"]
        lines += [
            f"V{leg} {wanted} 0 sin(0 {circuit.modulation} {circuit.frequency} 0 0 {degrees})",
            f"D{leg}u 0 {leg}u diode",
            f"D{leg}l {leg}l 0 diode",
            f"R{leg} {leg} {leg}m {circuit.resistance}",
            f"L{leg} {leg}m star {circuit.inductance}",
        ]
        for i, gate in enumerate(gates):
            name = f"S{leg}{i + 1}"
            gate = "lower upper" if name in mode.split("+") else gate  # never positive
            lines.append(f"{name} {nodes[i]} {nodes[i + 1]} {gate} switch")
            lines.append(f"D{name} {nodes[i + 1]} {nodes[i]} diode")
    # At the default tolerance, ngspice accepts steps in which these steep diodes short the link.
    lines += [
        ".options method=gear reltol=1e-4 abstol=1u",
        ".control",
        f"tran 1u {times[-1]} 0 1u uic",
    ]
    lines += ["wrdata out i(La) i(Lb) i(Lc)", "quit", ".endc", ".end"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "npc.cir").write_text("\n".join(lines))
        subprocess.run(["ngspice", "-b", "npc.cir"], cwd=folder, check=True, capture_output=True)
        table = np.loadtxt(Path(folder, "out"))
    if table[-1, 0] < 0.999 * times[-1]:
        raise RuntimeError(f"ngspice stopped at {table[-1, 0]} s")
    return np.array([np.interp(times, table[:, 0], table[:, column]) for column in (1, 3, 5)])


def main():
    print("| Simulation | Seconds | Per run (ms) | RMS difference |\n|---|---|---|---|")
    start = time.perf_counter()
    with ProcessPoolExecutor(2) as pool:
        runs, _, samples = NpcInverter(scale="paper").simulate(pool.map).x.shape
    taken = time.perf_counter() - start
    print(f"| Ours, {runs:,} runs, two processes | {taken:.1f} | {1e3 * taken / runs:.1f} | |")
    if shutil.which("ngspice"):
        start = time.perf_counter()
        theirs = ngspice(Circuit(), "Sa1", SETTLE + np.arange(samples) / 20e3)
        taken = time.perf_counter() - start
        ours = currents(Circuit(), "Sa1", SETTLE, samples, 20e3)
        error = np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
        print(f"| ngspice, one run with Sa1 open | {taken:.1f} | {1e3 * taken:.0f} | {error:.2%} |")


if __name__ == "__main__":
    main()
