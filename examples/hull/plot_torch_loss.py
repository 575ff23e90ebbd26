"""
Hull distance as a torch loss
=============================

An input that is optimised to please a classifier drifts into noise. With the distance to the
training hull added to the loss, it stays a blend of real digits.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from skhull import ConvexHullProjector

X, y = load_digits(return_X_y=True)
X = X / 16
hull = ConvexHullProjector(output="projection").fit(X[:1500])


def hull_distance(batch):
    """Give each row's distance. The nearest point is a constant, and yet the gradient exact."""
    return (batch - batch.new_tensor(hull.transform(batch))).norm(dim=1)


start = torch.tensor(X[1500:1508])
agrees = torch.autograd.gradcheck(hull_distance, start[:2].clone().requires_grad_())
print("The gradient agrees with finite differences:", agrees)

# %%
# Change eight test digits until a classifier reads each as the next digit.

model = LogisticRegression(max_iter=1000).fit(X[:1500], y[:1500])
coef, intercept = torch.tensor(model.coef_), torch.tensor(model.intercept_)
targets = torch.tensor(y[1500:1508] + 1) % 10


def optimise(penalty):
    images = start.clone().requires_grad_()
    optimiser = torch.optim.Adam([images], lr=0.03)
    for _ in range(60):
        optimiser.zero_grad()
        loss = torch.nn.functional.cross_entropy(images @ coef.T + intercept, targets)
        (loss + penalty * hull_distance(images).square().mean()).backward()
        optimiser.step()
    return images.detach()


rows = {"Start": start, "Classifier\nalone": optimise(0), "With the\nhull loss": optimise(1)}

_, axes = plt.subplots(3, 8, figsize=(9, 4.6), layout="constrained")
for line, (name, images) in zip(axes, rows.items(), strict=True):
    results = zip(line, images, model.predict(images), hull_distance(images), strict=True)
    for ax, image, digit, distance in results:
        ax.imshow(image.numpy().reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
        ax.set_title(f"read as {digit}\ndistance {distance:.2f}", fontsize="small")
        ax.set(xticks=[], yticks=[])
    line[0].set_ylabel(name)
plt.show()
