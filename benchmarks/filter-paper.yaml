# ATFCNN on its paper's responses and search space, with fewer epochs: 35 minutes of CPU.
name: filter-paper
problems:
  - {workload: analog-filter, scale: paper, epochs: 4, final_epochs: 25}
optimizers: [ecwgeo, untuned]
budget: 12
seeds: 3
