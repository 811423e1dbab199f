# The run was stopped with Ctrl-C, while some studies waited for a slow trial.
name: kept
problems:
  - objective: train.py:loss
    label: declared
    space:
      x: {low: -5, high: 5}
      units: {low: 1, high: 64, type: int, log: true}
      kind: [a, b]
  - {objective: train.py:gain, label: as-it-runs, direction: maximize}
optimizers:
  - ihba
  - bas
  - ecwgeo
  - dbo
  - {name: tpe, n_startup_trials: 4, prune: true}
  - cmaes
  - {name: dbo, guided: true, prune: halving}
budget: 16
seeds: [3]
