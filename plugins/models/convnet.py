"""The two-layer convolutional network of the TensorFlow MNIST tutorial."""

from torch import nn


def _convnet(channels: int, hidden: int, dropout: float) -> nn.Module:
    # Pooling before ReLU is the same function as pooling after it, at a quarter of the ReLU's cost.
    return nn.Sequential(
        nn.Conv2d(1, channels, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(channels, 2 * channels, 5, padding=2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(2 * channels * 7 * 7, hidden),
        nn.ReLU(),
        nn.Dropout(dropout),
        nn.Linear(hidden, 10),
    )


def cnn() -> nn.Module:
    return _convnet(channels=32, hidden=1024, dropout=0.4)


def narrow_cnn() -> nn.Module:
    return _convnet(channels=16, hidden=256, dropout=0.0)
