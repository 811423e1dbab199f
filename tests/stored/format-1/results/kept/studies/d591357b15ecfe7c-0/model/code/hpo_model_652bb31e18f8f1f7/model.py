class Scaled:
    def __init__(self, slope):
        self.slope = slope

    def predict(self, x):
        return self.slope * x.sum(1)
