"""A Lightning objective with a checkpoint and Optuna's pruning callback, as written for Optuna."""

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from optuna_integration import PyTorchLightningPruningCallback
from sklearn.datasets import load_digits
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, random_split

images, labels = load_digits(return_X_y=True)
DIGITS = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
TRAIN, VALIDATION = random_split(DIGITS, [0.8, 0.2], torch.Generator().manual_seed(0))


class Network(lightning.LightningModule):
    def __init__(self, units, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(64, units), torch.nn.ReLU(), torch.nn.Linear(units, 10)
        )

    def training_step(self, batch):
        return functional.cross_entropy(self.layers(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val_loss", functional.cross_entropy(self.layers(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def objective(trial):
    units = trial.suggest_int("units", 8, 128, log=True)
    network = Network(units, trial.suggest_float("lr", 1e-4, 0.1, log=True))
    checkpoint = ModelCheckpoint("checkpoints", "best", monitor="val_loss")
    pruning = PyTorchLightningPruningCallback(trial, monitor="val_loss")
    trainer = lightning.Trainer(max_epochs=4, callbacks=[checkpoint, pruning], log_every_n_steps=5)
    trainer.fit(network, DataLoader(TRAIN, 128, shuffle=True), DataLoader(VALIDATION, 512))
    return checkpoint.best_model_score.item()
