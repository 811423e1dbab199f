# hpo run examples/own_workloads/network.yaml
name: network
problems:
  - {workload: network.py:Digits, steps: 60}
optimizers: [ihba, tpe]
budget: 16
seeds: 2
