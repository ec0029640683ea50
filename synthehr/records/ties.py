"""How a side key, such as `preceding_visit_id`, relates the row that it names to the row that it is seen from.

That row is the key's own, or its ancestor in the key's table. Rows are counted in one run through a patient's history.
"""

from enum import IntEnum

import numpy as np


class Tie(IntEnum):
    """The first that applies. An UNKNOWN key is filled, and names no row of the same patient."""

    BLANK, UNKNOWN, SAME, PREVIOUS, NEXT, FIRST, EARLIER, LATER = range(8)


# Before a row: nothing; one row, under another parent or its own; or several. After it: nothing, or again either.
_BEFORE, _AFTER = 5, 3
STANDINGS = _BEFORE * _AFTER


class Run:
    """Rows in order, with those of one patient together, and among them those of one parent."""

    def __init__(self, patients: np.ndarray, parents: np.ndarray) -> None:
        """Both arrays rise."""
        rows = np.arange(len(patients))
        self.before = rows - np.searchsorted(patients, patients)
        self.after = np.searchsorted(patients, patients, side="right") - 1 - rows
        follows = rows > np.searchsorted(parents, parents)
        leads = rows + 1 < np.searchsorted(parents, parents, side="right")
        self.standings = ((2 * self.before.clip(max=2) - 1).clip(0) + follows) * _AFTER + (self.after > 0) + leads
        """What surrounds each row. A first visit has no preceding one, so ties are learned for each standing."""

    def ties(self, rows: np.ndarray, named: np.ndarray, blank: np.ndarray) -> np.ndarray:
        """The ties of these rows to others of the same patients. A negative one is none."""
        step = named - rows
        kinds = [blank, named < 0, step == 0, step == -1, step == 1, step == -self.before[rows], step < 0]
        return np.select(kinds, list(Tie)[:-1], Tie.LATER)

    def named(self, rows: np.ndarray, ties: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The rows that `possible` ties lead to, or -1. In a short history, a far one is the nearest that there is."""
        before, after, lot = self.before[rows], self.after[rows], rng.random(len(rows))
        earlier = np.minimum(2 + lot * (before - 2).clip(0), (before - 1).clip(1)).astype(np.int64)
        later = np.minimum(2 + lot * (after - 1), after).astype(np.int64)
        return np.choose(ties, [-1, -1, rows, rows - 1, rows + 1, rows - before, rows - earlier, rows + later])


def possible() -> np.ndarray:
    """Standings by ties: whether there is a row to name."""
    before, after = np.divmod(np.arange(STANDINGS), _AFTER)
    found = np.ones((STANDINGS, len(Tie)), dtype=bool)
    found[:, [Tie.PREVIOUS, Tie.FIRST, Tie.EARLIER]] = before[:, None] > 0
    found[:, [Tie.NEXT, Tie.LATER]] = after[:, None] > 0
    return found
