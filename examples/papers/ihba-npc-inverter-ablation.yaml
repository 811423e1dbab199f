# The paper's ablation (figure 11) at its hardest noise level, without a search. Every network
# gets the same learning rate and batch size; the trees keep their untuned settings.
name: ihba-npc-inverter-ablation
problems:
  - workload: npc-inverter
    label: dr-se-npcnet
    snr: 10
    space: &same {learning_rate: 0.01, batch_size: 32}
  - {workload: npc-inverter, label: trp-td-rescnn, model: trp-td-rescnn, snr: 10, space: *same}
  - {workload: npc-inverter, label: trp-td-cnn, model: trp-td-cnn, snr: 10, space: *same}
  - {workload: npc-inverter, label: rescnn, model: rescnn, snr: 10, space: *same}
  - {workload: npc-inverter, label: cnn, model: cnn, snr: 10, space: *same}
  - {workload: npc-inverter, label: lstm, model: lstm, snr: 10, space: *same}
  - {workload: npc-inverter, label: boosted-trees, model: boosted-trees, snr: 10}
optimizers: [untuned]
budget: 1
seeds: 3
