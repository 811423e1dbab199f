# hpo run examples/own_workloads/sklearn_objective.yaml
name: sklearn-objective
problems:
  - {objective: sklearn_objective.py:objective, direction: maximize}
optimizers: [dbo, tpe]
budget: 16
seeds: 2
