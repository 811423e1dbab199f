# DR-SE-NPCNet tuned by IHBA, against the untuned network (the paper's figure 19), on simulated
# currents. For the published sizes, add `scale: paper` to each problem and raise the budget.
name: ihba-npc-inverter
problems:
  - {workload: npc-inverter, label: clean}
  - {workload: npc-inverter, label: 10 dB, snr: 10}
  - {workload: npc-inverter, label: mixed load, condition: load}
  - {workload: npc-inverter, label: mixed modulation, condition: modulation}
  - {workload: npc-inverter, label: mixed voltage, condition: voltage}
  - {workload: npc-inverter, label: mixed frequency, condition: frequency}
optimizers: [ihba, untuned]
budget: 8
seeds: 3
