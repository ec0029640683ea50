"""Independent columns: the noisy one-way counts and nothing else. The floor that a generator must beat."""

import numpy as np
import torch

from synthehr.models.domain import Domain
from synthehr.models.mixture import Mixture
from synthehr.models.recipe import Recipe
from synthehr.privacy.gate import Gate
from synthehr.progress import Progress

# A plan always has a DP-SGD stage; this one's is negligible and never run.
RECIPE = Recipe(critic_share=1e-3, batch=1024, steps=1, schema_boost=2.0)


def train(
    gate: Gate, domain: Domain, stream: torch.Generator, cost: float, recipe: Recipe, progress: Progress
) -> Mixture:
    return Mixture(np.ones(1), domain.shares[:, None].astype(np.float32), tuple(domain.sizes.tolist()))
