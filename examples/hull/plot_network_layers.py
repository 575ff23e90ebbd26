"""
A small network, layer by layer
===============================

A trained network classifies nearly all test digits correctly, although they stay outside
the training hull in every hidden layer.
"""

from collections import OrderedDict
from tempfile import TemporaryDirectory

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from torch import nn

from skhull import (
    ConvexHullProjector,
    HullDistanceClassifier,
    HullDistanceDisplay,
    Pipeline,
    TorchEmbedder,
)

X, y = load_digits(return_X_y=True)
images = (X / 16).astype("float32").reshape(-1, 1, 8, 8)
train, test, y_train, y_test = train_test_split(images, y, test_size=0.3, random_state=0)

torch.manual_seed(0)
network = nn.Sequential(
    OrderedDict(
        pixels=nn.Identity(),
        convolution=nn.Sequential(nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        dense=nn.Sequential(nn.Linear(72, 32), nn.ReLU()),
        logits=nn.Linear(32, 10),
    )
)
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
inputs, targets = torch.tensor(train), torch.tensor(y_train)
for batch in torch.randint(len(train), (400, 128)):
    optimiser.zero_grad()
    nn.functional.cross_entropy(network(inputs[batch]), targets[batch]).backward()
    optimiser.step()

predicted = TorchEmbedder(network).fit_transform(test).argmax(axis=1)
print(f"Test accuracy: {(predicted == y_test).mean():.1%}")

# %%
# Only among the ten logits do a few fall inside. Each layer has its own
# scale, so compare the counts, not the distances.

_, axes = plt.subplots(2, 2, figsize=(8, 5.5), layout="constrained")
for ax, (layer, _) in zip(axes.flat, network.named_children(), strict=True):
    pipe = Pipeline([TorchEmbedder(network, layer=layer), ConvexHullProjector()]).fit(train)
    HullDistanceDisplay.from_estimator(pipe, test, ax=ax, bins=30)
    ax.set_title(f"{layer}: {pipe[-1].n_features_in_} features")
plt.show()

# %%
# Which layer suits a classifier by hulls? With ``memory``, the search runs each image once
# for each layer, however many folds and settings there are. See :ref:`embed_once`.

grid = {
    "torchembedder__layer": ["pixels", "convolution", "dense"],
    "hulldistanceclassifier__n_neighbors": [1, None],
}
with TemporaryDirectory() as folder:
    pipe = Pipeline([TorchEmbedder(network, memory=folder), HullDistanceClassifier()])
    search = GridSearchCV(pipe, grid, cv=3).fit(train, y_train)
    print(search.best_params_)
    print(f"Test accuracy: {search.score(test, y_test):.1%}")
