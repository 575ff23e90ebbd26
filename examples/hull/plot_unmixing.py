"""
Unmixing spectra
================

Each pixel of a spectral image is a mixture of a few pure materials. If every material has a
pure pixel, those are the vertices of the pixels' hull, and a projection's weights are the
abundances. The spectra here are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np

from skhull import ConvexHullProjector

rng = np.random.default_rng(0)
wavelengths = np.linspace(400, 1000, 200)
materials = np.exp(-(((wavelengths - np.c_[[520, 660, 850]]) / np.c_[[70, 110, 90]]) ** 2))

grid = np.mgrid[:40, :40].reshape(2, -1).T
distances = np.linalg.norm(grid[:, None] - [[8, 8], [12, 32], [32, 16]], axis=2)
closeness = np.maximum(24 - distances, 0) ** 2 + (distances > 2).all(axis=1, keepdims=True)
abundances = closeness / closeness.sum(axis=1, keepdims=True)
pixels = abundances @ materials

# %%
# The hull is a triangle in 200 dimensions. Noise would make every pixel a vertex, so the pure
# ones must be found in a clean scene or a library. Noisy pixels can then be unmixed.

pure = ConvexHullProjector().fit(pixels).vertices()
noisy = pixels + 0.1 * rng.normal(size=pixels.shape)
found = ConvexHullProjector(output="weights").fit(pixels[pure]).transform(noisy).toarray()
error = np.abs(found @ abundances[pure] - abundances).mean()
print(f"{len(pure)} vertices among {len(pixels):,} pixels; abundances are off by {error:.3f}.")

figure, axes = plt.subplot_mosaic("sss;012", figsize=(8, 5.5), layout="constrained")
axes["s"].plot(wavelengths, noisy[820], color="0.7", label="A noisy pixel")
for k, row in enumerate(pure):
    axes["s"].plot(wavelengths, pixels[row], label=f"Vertex {k + 1}")
    image = axes[str(k)].imshow(found[:, k].reshape(40, 40), vmin=0, vmax=1)
    axes[str(k)].set(title=f"Vertex {k + 1}", xticks=[], yticks=[])
axes["s"].set(xlabel="Wavelength (nm)", ylabel="Reflectance")
axes["s"].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)
figure.colorbar(image, ax=axes["2"], label="Abundance")
plt.show()
