# hpo run examples/own_workloads/torch_objective.yaml
name: torch-objective
problems:
  - objective: torch_objective.py:objective
optimizers: [ihba, tpe]
budget: 16
seeds: 2
