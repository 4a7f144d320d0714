"""The model and the data. Replace both with your own."""

import torch
from flwr.app import Context
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale
from torch import Tensor, nn
from torch.utils.data import DataLoader, StackDataset

Loader = DataLoader[dict[str, Tensor]]


class Net(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(nn.Linear(30, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 2))


def load_data(context: Context) -> tuple[Loader, Loader]:
    """Training and test loaders of one simulated hospital: a random part of scikit-learn's breast cancer set."""
    X, y = load_breast_cancer(return_X_y=True)
    X, y = torch.tensor(scale(X), dtype=torch.float32), torch.tensor(y)
    dealt = torch.randperm(len(y), generator=torch.Generator().manual_seed(0))
    rows = dealt.tensor_split(int(context.node_config["num-partitions"]))[int(context.node_config["partition-id"])]
    test, train = (StackDataset(x=X[part], label=y[part]) for part in rows.tensor_split([len(rows) // 5]))
    return DataLoader(train, batch_size=16, shuffle=True), DataLoader(test, batch_size=16)
