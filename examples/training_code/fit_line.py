"""An ordinary training script that knows nothing of hpo. It fits a line to simulated points."""

import argparse
import json
import random

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--solver", choices=["plain", "momentum"], default="plain")
parser.add_argument("--momentum", type=float, default=0.0)
parser.add_argument("--epochs", type=int, default=10)
args = parser.parse_args()

noise = random.Random(0)
points = [(n / 50, 3 * n / 50 + noise.gauss(0, 0.1)) for n in range(100)]
train, validation = points[::2], points[1::2]
slope = velocity = 0.0
for epoch in range(1, args.epochs + 1):
    gradient = sum(2 * x * (slope * x - y) for x, y in train) / len(train)
    velocity = (args.momentum if args.solver == "momentum" else 0) * velocity - args.lr * gradient
    slope += velocity
    error = sum((slope * x - y) ** 2 for x, y in validation) / len(validation)
    print(f"epoch={epoch} val_loss={error} slope={slope}")

with open("line.json", "w") as file:
    json.dump({"slope": slope}, file)
