"""The parts of a table: its rows, divided by the nearest row above them that they name. The division is public."""

from collections.abc import Sequence
from dataclasses import dataclass

from synthehr.spec.layout import Relation, ancestors


@dataclass(frozen=True, eq=False)
class Part:
    """Rows that are learned as a table of their own, and joined to their table's other parts when written."""

    name: str
    """Unique. A table's main part, in which every key up to the patient resolves, has the table's name."""
    relation: Relation
    """The table's, with the first key that these rows resolve as the foreign key, and those before it as loose."""
    parent: str | None
    """The part that holds these rows' parents. None for the patient."""
    rows: str
    """Which rows these are, for people."""


def upward_keys(relation: Relation, relations: Sequence[Relation]) -> list[str]:
    """The keys that may name a row's parent, in the order in which they are tried: nearest table first."""
    keys = [key for above in ancestors(relation, relations) for key, to in relation.references.items() if to == above]
    return sorted(keys, key=lambda key: key != relation.foreign_key)


def side_keys(relation: Relation, relations: Sequence[Relation]) -> list[str]:
    """The keys to the table itself, and those to a table above it that an earlier key refers to already."""
    keys = [key for key in upward_keys(relation, relations) if key not in relation.loose]
    tables = [relation.references[key] for key in keys]
    again = [key for place, key in enumerate(keys) if tables[place] in tables[:place]]
    return again + [key for key, table in relation.references.items() if table == relation.name]


def parts_of(relations: Sequence[Relation]) -> list[Part]:
    """Each table's main part, at its table's place, and then the others. A part comes after its parent."""
    parts = [Part(own.name, own, own.parent, "with all their parents") for own in relations]
    for relation in (relation for relation in relations if relation.parent is not None):
        keys = upward_keys(relation, relations)
        above = [part for part in parts[len(relations) :] if part.relation.name == relation.parent]
        found: list[tuple[Relation, str | None, str]] = [
            (relation, part.name, f"under those of {relation.parent!r} {part.rows}") for part in above
        ]
        for tried, key in enumerate([*keys[1:], *[None] * bool(relation.patient)], start=1):
            own = relation.model_copy(update={"foreign_key": key, "loose": (*relation.loose, *keys[:tried])})
            found.append((own, own.parent, f"with no {' or '.join(map(repr, keys[:tried]))}"))
        # No table's name has a control character.
        parts += [Part(f"{relation.name}\x1f{place}", *own) for place, own in enumerate(found)]
    return parts
