"""Keys whose names add a word to another key's, such as `from_visit_id` and `preceding_visit_occurrence_id`."""

import re
from collections.abc import Sequence

from synthehr.cells import names

_ROLE = r"(from|to|prev|previous|preceding|prior|next|following|parent|old|new|source|target|\d)"


def qualifies(column: str, table: str, key: str) -> bool:
    """Whether the column seems to hold this table's key in some role. A vote on its cells has the last word."""
    spoken, base = names.words(column), names.words(key)
    if base == "id":
        rest = spoken.split(" ")[1:]
        tails = (" ".join(rest[start:]) for start in range(len(rest) - 1))
        return spoken.endswith(" id") and any(names.refers_to(tail, table) for tail in tails)
    # A key without such an ending, like `encounter`, also ends `days_since_encounter`.
    keyed = re.search(r"(id|identifier|nbr|key|uuid)$", base) is not None
    base = re.escape(base)
    return bool(re.fullmatch(rf"{'.+' if keyed else _ROLE} {base}|{_ROLE}{base}|{base} ?{_ROLE}", spoken))


def qualifies_bare_id(column: str) -> bool:
    """Whether the name, such as `previous_id`, can only mean the `id` of its own table."""
    return names.fits(column, r"(prev|previous|preceding|prior|next|following|parent) id")


def qualified_key(columns: Sequence[str]) -> str | None:
    """The key of a visit or the like that another of the same table's columns qualifies."""
    events = [column for column in columns if names.names_an_event(column) and not names.counts_rows(column)]
    return next((key for key in events if any(qualifies(column, "", key) for column in columns)), None)
