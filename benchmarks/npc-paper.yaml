# DR-SE-NPCNet on its paper's windows, at a quarter of its width: 75 minutes of CPU.
name: npc-paper
problems:
  - {workload: npc-inverter, label: 10 dB, snr: 10, scale: paper, width: 8, epochs: 1, final_epochs: 3}
  - {workload: npc-inverter, label: clean, scale: paper, width: 8, epochs: 1, final_epochs: 3}
  - {workload: npc-inverter, label: mixed load, condition: load, scale: paper, width: 8, epochs: 1, final_epochs: 3}
  - {workload: npc-inverter, label: mixed modulation, condition: modulation, scale: paper, width: 8, epochs: 1, final_epochs: 3}
  - {workload: npc-inverter, label: mixed voltage, condition: voltage, scale: paper, width: 8, epochs: 1, final_epochs: 3}
  - {workload: npc-inverter, label: mixed frequency, condition: frequency, scale: paper, width: 8, epochs: 1, final_epochs: 3}
optimizers: [ihba]
budget: 8
seeds: 3
