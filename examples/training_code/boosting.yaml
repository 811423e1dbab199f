# Needs: pip install xgboost optuna-integration
problems:
  - {objective: boosting.py:with_lightgbm, direction: maximize}
  - {objective: boosting.py:with_xgboost, direction: maximize}
optimizers: [tpe]
prune: true
budget: 12
