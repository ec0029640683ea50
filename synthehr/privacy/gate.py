"""The one way to the real rows during a fit. Every answer is weighted, noised and charged."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import ndtri

from synthehr.privacy import noise
from synthehr.privacy.accountant import Budget, Plan, calibrate, least_sample_rate
from synthehr.privacy.clipping import Network
from synthehr.privacy.cohort import Cohort
from synthehr.privacy.questions import Focus, FoundKeys, Noisy, Sum, TierSizes, WorstPairs
from synthehr.privacy.sgd import normal_vectors
from synthehr.privacy.views import Keys, Partition, Split

# Keys with counts below this many sigmas get no draw, which keeps a column of a million distinct
# values fast. The threshold rises by as much, so that crossing this floor is as well hidden.
_KEY_FLOOR = 0.1
# Kept back from μ², so that rounding in callers' shares cannot add up to an overdraft.
_RESERVE = 1e-6


class OverspendError(RuntimeError):
    """A question would pass the plan. This is a fault in synthehr, never in the user's input."""


class Gate:
    """Call `count`, then `commit`, then ask. Costs are in μ², which adds up across questions."""

    plan: Plan

    def __init__(self, cohort: Cohort, budget: Budget) -> None:
        self.budget = budget
        self.spent: defaultdict[str, float] = defaultdict(float)
        self._cohort = cohort
        self._counted = False
        self._keys_delta_left = 1.0
        self._steps_taken = 0
        self._normals: Iterator[torch.Tensor] | None = None

    @property
    def left(self) -> float:
        return self.plan.mu**2 * (1 - _RESERVE) - sum(self.spent.values())

    def count(self) -> float:
        """The number of patients, each weighted by their tier's share of the ceiling."""
        if self._counted:
            raise OverspendError("the patients are counted once")
        self._counted = True
        self._cohort.set_weights(self.budget.shares)
        return noise.add_laplace(float(self._cohort.total(TierSizes())[0].sum()), 1 / self.budget.count_epsilon)

    def commit(self, *, noisy_count: float, critic_share: float, batch: int, steps: int) -> None:
        """Fix the plan once and for all."""
        if hasattr(self, "plan"):
            raise OverspendError("the plan is fixed once")
        self.batch = min(max(batch, noisy_count * least_sample_rate(self.budget, critic_share, steps)), noisy_count)
        self.plan = calibrate(self.budget, critic_share=critic_share, sample_rate=self.batch / noisy_count, steps=steps)
        self._cohort.set_weights(self.plan.weights)

    def focus(self, focus: Focus) -> None:
        """Set the rows that later questions are about. At first they are the patients themselves. Reveals nothing."""
        self._cohort.focus(focus)
        self._normals = None

    def encode(self, views: Sequence[Partition | Split], inherited: Sequence[int] = ()) -> None:
        """Set the fields that later questions refer to by position: these views, then fields of the parent's row."""
        self._cohort.encode(views, inherited)

    def sums(self, stage: str, questions: Sequence[Sum], costs: Sequence[float]) -> list[Noisy]:
        self._charge(stage, *costs)
        totals = [self._cohort.total(question) for question in questions]
        if not totals:
            return []
        sigmas = [bound / math.sqrt(cost) for (_, bound), cost in zip(totals, costs, strict=True)]
        sizes = [len(total) for total, _ in totals]
        noisy = noise.add_gaussian(np.concatenate([total for total, _ in totals]), np.repeat(sigmas, sizes))
        return list(map(Noisy, np.split(noisy, np.cumsum(sizes)[:-1]), sigmas))

    def keys(
        self, stage: str, views: Sequence[Keys], cost: float, delta_share: float, pooled: bool, most: int = 1
    ) -> FoundKeys:
        """The frequent keys. A patient has at most `most` in each view.

        If `pooled`, patients with fewer keys give more to each. That finds rarer keys, but the counts
        then only rank them.
        """
        self._charge(stage, cost)
        self._keys_delta_left -= delta_share
        if delta_share <= 0 or self._keys_delta_left < 0:
            raise OverspendError("the thresholds' share of δ is used up")
        sigma, unit = 1 / math.sqrt(cost), 1.0 if pooled else len(views) ** -0.5
        floor = _KEY_FLOOR * sigma
        threshold = floor + unit - sigma * ndtri(delta_share * self.budget.keys_delta / (most * len(views)))
        found = []
        for totals in self._cohort.key_totals(views, pooled, most):
            totals = totals.filter(totals["count"].to_numpy() >= floor)
            noisy = noise.add_gaussian(totals["count"].to_numpy(), sigma)
            passed = noisy > threshold
            keys = totals["key"].filter(passed).to_pylist()
            found.append(dict(sorted(zip(keys, (noisy[passed] / unit).tolist(), strict=True))))
        return FoundKeys(found, sigma / unit)

    def choose(self, stage: str, question: WorstPairs, picks: int, cost: float) -> list[int]:
        """The exponential mechanism, `picks` times without replacement. One at ε costs μ = ε·√(π/8)."""
        self._charge(stage, cost)
        scores, bound = self._cohort.scores(question)
        epsilon = math.sqrt(cost / picks * 8 / math.pi)
        return noise.gumbel_top(scores, picks, 2 * bound / epsilon)

    def gradient(self, network: Network) -> torch.Tensor:
        """One DP-SGD step's sum, for the label 'real'. An empty batch is noised and charged too."""
        self._steps_taken += 1
        if self._steps_taken > self.plan.steps:
            raise OverspendError("all planned DP-SGD steps are taken")
        total = self._cohort.gradient_sum(network, self.plan.sample_rate, self.batch)
        self._normals = self._normals or normal_vectors(len(total), total.device)
        return torch.add(total, next(self._normals), alpha=self.plan.noise_multiplier * network.clip)

    def _charge(self, stage: str, *costs: float) -> None:
        within = sum(costs) + sum(self.spent.values()) <= self.plan.mu**2
        if not (within and all(cost > 0 for cost in costs)):
            raise OverspendError(f"{stage} asks for more than the plan has left")
        self.spent[stage] += float(sum(costs))
