"""
Least-norm regression on weak features
======================================

When every feature is a little relevant, the best linear model uses far more features
than there are rows, and fits the noisy training set exactly.

The target depends equally on 200 Gaussian features, of which the model sees the first p.
With 40 rows, :class:`~sklearn.linear_model.LinearRegression` is least squares below
p = 40 and the interpolant of least norm above.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.linear_model import LinearRegression

N_ROWS, N_FEATURES, NOISE = 40, 200, 0.2
rng = np.random.default_rng(0)
coefficients = np.full(N_FEATURES, N_FEATURES**-0.5)
counts = np.array([1, 8, 16, 24, 30, 35, 40, 45, 50, 60, 80, 100, 125, 150, 175, 200])


def risk(p):
    """Fit to a fresh training set, and give the exact expected squared test error."""
    X = rng.normal(size=(N_ROWS, N_FEATURES))
    y = X @ coefficients + rng.normal(scale=NOISE, size=N_ROWS)
    fitted = LinearRegression(fit_intercept=False).fit(X[:, :p], y).coef_
    return np.sum((np.pad(fitted, (0, N_FEATURES - p)) - coefficients) ** 2) + NOISE**2


risks = np.array([np.mean([risk(p) for _ in range(50)]) for p in counts])
print(f"Least risk below p = {N_ROWS}: {risks[counts < N_ROWS].min():.2f}")
print(f"Least risk of all: {risks.min():.2f}, at p = {counts[risks.argmin()]}")

# %%
# The expected risk has a closed form, in which the features left out act as more
# noise; the risk is infinite within one feature of p = 40.

fig, ax = plt.subplots(layout="constrained")
for p in (np.arange(1, N_ROWS - 1), np.arange(N_ROWS + 2, N_FEATURES + 1)):
    seen = p / N_FEATURES
    noise = 1 - seen + NOISE**2
    variance = noise * np.minimum(p, N_ROWS) / (np.abs(p - N_ROWS) - 1)
    bias = seen * np.maximum(1 - N_ROWS / p, 0)
    (theory,) = ax.semilogy(p, noise + variance + bias, color="C1")
theory.set_label("Closed form")
finite = counts != N_ROWS
ax.plot(counts[finite], risks[finite], "o", label="Mean of 50 fits")
ax.axvline(N_ROWS, color="grey", linestyle=":", label="Features = rows")
ax.axhline(1 + NOISE**2, color="grey", linewidth=0.8, label="Predicting zero")
ax.set(xlabel="Features used, p", ylabel="Expected squared error")
ax.legend()
plt.show()
