# The two parameters that the IHBA paper tunes. Its text gives no ranges, so these are ours.
learning_rate: {low: 1e-4, high: 0.1, log: true}
batch_size: {low: 16, high: 128, type: int, log: true}
