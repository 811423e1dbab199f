problems:
  - command: python fit_line.py --lr {lr} --solver {solver} --momentum {momentum}
    metric: val_loss
    space:
      lr: {low: 1e-3, high: 0.5, log: true}
      solver: [plain, momentum]
      momentum: {low: 0, high: 0.9, when: {solver: momentum}}
prune: true
budget: 16
