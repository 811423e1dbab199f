# hpo run examples/own_workloads/forest.yaml
name: forest
problems:
  - {workload: forest.py:Forest, folds: 3}
optimizers: [dbo, tpe, untuned]
budget: 16
seeds: 2
