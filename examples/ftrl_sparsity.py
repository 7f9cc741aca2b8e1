"""Trains sparse logistic regression with Ftrl, and plots accuracy against sparsity as l1 grows.

By default it classifies digits as odd or even in scikit-learn's copy of the UCI handwritten digits.
Needs torch, scikit-learn and matplotlib.
"""

import argparse
import io
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits, load_svmlight_file
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import OneHotEncoder

from tilewise.torch import Ftrl

Matrix = Any  # SciPy's CSR, with a row for each example.
Labels = np.typing.NDArray[np.bool_]

L1_PENALTIES = [0, 4, 16, 32, 64, 128, 256, 512]
EPOCH_COUNT = 5
BATCH_SIZE = 32


class LogisticRegression(torch.nn.Module):
    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.table = torch.nn.EmbeddingBag(feature_count, 1, mode="sum", sparse=True)
        # A sparse step updates only the indexed rows. Random initial weights would remain as noise
        # on features that training never sees, and those of rare features would never reach 0.
        torch.nn.init.zeros_(self.table.weight)
        self.bias = torch.nn.Parameter(torch.zeros(()))

    def forward(self, x: Matrix) -> torch.Tensor:
        indices, offsets = torch.tensor(x.indices), torch.tensor(x.indptr[:-1])
        sums: torch.Tensor = self.table(indices, offsets, torch.tensor(x.data, dtype=torch.float32))
        return sums[:, 0] + self.bias


def train_model(x: Matrix, y: Labels, l1: float) -> LogisticRegression:
    model = LogisticRegression(x.shape[1])
    groups: list[dict[str, Any]] = [
        {"params": [model.table.weight], "l1": l1},
        {"params": [model.bias]},
    ]
    optimizer = Ftrl(groups, lr=0.3, beta=1)
    loss = torch.nn.BCEWithLogitsLoss(reduction="sum")  # l1 is weighed against summed gradients.
    rng = np.random.default_rng(0)
    for _ in range(EPOCH_COUNT):
        for rows in np.array_split(rng.permutation(len(y)), -(-len(y) // BATCH_SIZE)):
            optimizer.zero_grad()
            loss(model(x[rows]), torch.tensor(y[rows], dtype=torch.float32)).backward()
            optimizer.step()
    return model


def load_dataset(libsvm: Path | None) -> tuple[Matrix, Labels]:
    if libsvm is None:
        pixels, digits = load_digits(return_X_y=True)
        # One feature for each pixel and intensity, like the categorical features of a click model.
        return OneHotEncoder().fit_transform(pixels // 4), digits % 2 == 1
    text = libsvm.read_text(encoding="utf-8-sig")
    x, labels = load_svmlight_file(io.BytesIO(text.encode()))
    if len(classes := np.unique(labels)) != 2:
        raise ValueError(f"expected 2 distinct labels; got {len(classes)}")
    return x, labels == classes[1]


def plot_results(zero_fractions: list[float], accuracies: list[float], path: Path) -> None:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.add_subplot(
        xlabel="fraction of weights that are exactly 0", ylabel="test accuracy"
    )
    axes.plot(zero_fractions, accuracies, marker="o")
    for l1, point in zip(L1_PENALTIES, zip(zero_fractions, accuracies, strict=True), strict=True):
        axes.annotate(f"l1 = {l1}", point, xytext=(4, 4), textcoords="offset points", fontsize=8)
    axes.margins(0.15)
    figure.savefig(path, dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libsvm", nargs="?", type=Path, help="a LIBSVM file with two classes")
    parser.add_argument("--plot", type=Path, default=Path("ftrl_sparsity.png"))
    options = parser.parse_args()
    try:
        x, y = load_dataset(options.libsvm)
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.libsvm}: {error}")
    train_x, test_x, train_y, test_y = train_test_split(x, y, random_state=0)

    zero_fractions, accuracies = [], []
    print("   l1  zero weights  test accuracy")
    for l1 in L1_PENALTIES:
        model = train_model(train_x, train_y, l1)
        zero_fractions.append(float((model.table.weight == 0).float().mean()))
        accuracies.append(float(np.mean((model(test_x) > 0).numpy() == test_y)))
        print(f"{l1:5} {zero_fractions[-1]:13.3f} {accuracies[-1]:14.3f}", flush=True)
    plot_results(zero_fractions, accuracies, options.plot)
    print(f"wrote {options.plot}")


if __name__ == "__main__":
    main()
