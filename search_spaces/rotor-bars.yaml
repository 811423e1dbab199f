# Gradient-boosted trees: the tunable parameters of the paper's Table 2.
n_estimators: {low: 20, high: 200, type: int}
learning_rate: {low: 0.01, high: 0.5, log: true}
max_depth: {low: 2, high: 8, type: int}
min_samples_split: {low: 2, high: 20, type: int}
min_samples_leaf: {low: 1, high: 20, type: int, log: true}
max_features: [sqrt, log2, all]
subsample: {low: 0.5, high: 1.0}
