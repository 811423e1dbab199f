# Needs: pip install lightning optuna-integration
problems:
  - {objective: lightning_digits.py:objective, keep_files: 2}
optimizers: [tpe]
prune: true
budget: 10
