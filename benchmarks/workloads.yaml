# The optimizers on the five diagnosis workloads, each in its harder variant where it has one.
# The networks get less data and fewer epochs than by default.
name: workloads
problems:
  - {workload: analog-filter, tolerances: uniform, runs: 100, epochs: 3, final_epochs: 6}
  - {workload: npc-inverter, snr: 10, runs: 30, epochs: 3, final_epochs: 6}
  - {workload: pwm-rectifier, locked: false}
  - charging-module
  - rotor-bars
optimizers: [auto, {name: ihba, guided: true, label: guided ihba}, tpe, random, ihba, bas, ecwgeo, dbo]
budget: 20
seeds: 11
