"""Draw score-priors.png and score-invariance.png in the current folder."""

from math import inf

import matplotlib.pyplot as plt
import numpy as np

import lossprior as lp

half = (0, inf)
line = (-inf, inf)
panels = [
    ((0, 1), (0, 1), [{"u0": 1.1}, {"u0": 1.14}, {}]),
    (half, (0, 2.5), [{"u0": 1.31}, {}]),
    (line, (-4.5, 4.5), [{"shape": "flat"}, {"u0": 0.1}, {"shape": "peak", "u0": 1.31}]),
    ((-2, 2), (-2, 2), [{"c": 0, "w": w} for w in (1, 2, 5)]),
    (half, (0, 22), [{"reach": 20}, {"reach": 20, "w": 0.01}]),
]
figure, axes = plt.subplots(2, 3, figsize=(11, 6), layout="constrained")
for axis, (domain, shown, settings) in zip(axes.flat, panels, strict=False):
    theta = np.linspace(*shown, 601)
    for each, style in zip(settings, ["-", "--", "-."], strict=False):
        label = ", ".join(f"{key}={value!r}" for key, value in each.items()) or "default"
        axis.plot(theta, lp.score_prior(domain, **each).pdf(theta), style, label=label)
    axis.set(title=f"score_prior({domain})", ylim=(0, 1.4 * axis.get_ylim()[1]))
    axis.legend(frameon=False, loc="upper right")

joint = lp.score_prior([half, half], u0=1.31)
grid = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
density = np.ma.masked_equal(joint.pdf(np.stack(grid, axis=-1)), 0)
figure.colorbar(axes[1, 2].contourf(*grid, density, cmap="viridis_r"))
axes[1, 2].set_title("score_prior([half, half], u0=1.31)")
figure.savefig("score-priors.png", dpi=80)

p = np.linspace(0.002, 0.998, 499)
figure, axis = plt.subplots(figsize=(6, 3.2), layout="constrained")
axis.plot(p, lp.score_prior((0, 1)).pdf(p), label="for p")
axis.plot(p, lp.score_prior(half).pdf(-np.log(p)) / p, "--", label="for −log p")
axis.plot(p, lp.score_prior(line).pdf(np.log(p / (1 - p))) / (p - p**2), "-.", label="for log odds")
axis.set(xlabel="p", ylabel="density of p", ylim=(0, 4))
axis.legend(frameon=False, loc="upper right", bbox_to_anchor=(0.95, 1))
figure.savefig("score-invariance.png", dpi=80)
