# ATFCNN's five parameters, with the ranges of its paper. The log scale is ours.
filters_1: {low: 16, high: 64, type: int}
filters_2: {low: 64, high: 256, type: int}
kernel_size: {low: 2, high: 8, type: int}
learning_rate: {low: 1e-4, high: 0.1, log: true}
dropout: {low: 0, high: 0.5}
