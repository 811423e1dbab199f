"""An ordinary Optuna objective for PyTorch, with a variable depth. It needs no change."""

import optuna
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

PIXELS, DIGITS = load_digits(return_X_y=True)
X, X_VAL, Y, Y_VAL = map(
    torch.tensor, train_test_split(PIXELS.astype("float32") / 16, DIGITS, random_state=0)
)


def objective(trial: optuna.Trial) -> float:
    torch.manual_seed(0)
    network, width = nn.Sequential(), 64
    for layer in range(trial.suggest_int("layers", 1, 2)):
        units = trial.suggest_int(f"units_{layer}", 8, 128, log=True)
        network.extend(nn.Sequential(nn.Linear(width, units), nn.ReLU()))
        width = units
    network.append(nn.Linear(width, 10))
    optimizer = torch.optim.Adam(
        network.parameters(), trial.suggest_float("lr", 1e-3, 0.3, log=True)
    )
    for _ in range(60):
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(X), Y).backward()
        optimizer.step()
    with torch.no_grad():
        return nn.functional.cross_entropy(network(X_VAL), Y_VAL).item()
