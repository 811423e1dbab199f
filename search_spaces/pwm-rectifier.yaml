# The deep belief network's two hidden layers. The paper's search ended at 42 and 10.
hidden1: {low: 4, high: 100, type: int}
hidden2: {low: 4, high: 100, type: int}
