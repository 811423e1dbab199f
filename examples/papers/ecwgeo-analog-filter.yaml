# ATFCNN tuned by ECWGEO, against the untuned network (the paper's figure 10), on simulated
# responses. The paper's own search is `scale: paper`, {name: ecwgeo, size: 30} for 100 iterations,
# beside geo, pso, qpso and woa.
name: ecwgeo-analog-filter
problems:
  - {workload: analog-filter, label: gaussian}
  - {workload: analog-filter, label: uniform, tolerances: uniform, seeds: 3}
optimizers: [ecwgeo, untuned]
budget: 16
seeds: 5
