# The run was stopped with Ctrl-C, part of the way through seed 1.
name: kept
problems:
  - {workload: line.py:Line, label: line, prune: median, deterministic: true}
  - {benchmark: cec2020/f1/d5, budget: 12}
optimizers: [{name: pso, size: 4}, auto]
budget: 12
seeds: 2
