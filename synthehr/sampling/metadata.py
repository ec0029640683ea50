"""SDV's metadata for drawn tables."""

from collections.abc import Sequence
from typing import Any

from synthehr.columns.empty import Empty
from synthehr.schema.fields import Schema
from synthehr.spec.layout import Relation


def sdv_metadata(parts: Sequence[tuple[Relation, Schema]], patient_table: Relation | None) -> dict[str, Any]:
    """Metadata for the tables that `sample` returns, from all their parts."""
    # The part with the fewest loose keys has the table's own parent.
    relations = {relation.name: relation for relation, _ in parts}
    relations |= {relation.name: relation for relation, _ in sorted(parts, key=lambda part: -len(part[0].loose))}
    described: dict[str, dict[str, Any]] = {
        name or "table": {"columns": _sdtypes([schema for own, schema in parts if own.name == name])}
        for name in relations
    }
    links = []
    for relation in relations.values():
        parent = patient_table if relation.parent is None else relations[relation.parent]
        if parent is not None and parent is not relation:
            key = parent.patient if relation.parent is None else parent.key
            described[parent.name].setdefault("primary_key", key)
            link = {"parent_table_name": parent.name, "parent_primary_key": key, "child_table_name": relation.name}
            keys = [own for own, table in relation.references.items() if table == relation.parent]
            links += [link | {"child_foreign_key": own} for own in keys or [str(relation.patient)]]
    return {"tables": described, "relationships": links, "METADATA_SPEC_VERSION": "V1"}


def _sdtypes(parts: Sequence[Schema]) -> dict[str, dict[str, str]]:
    found: dict[str, set[str]] = {name: set() for name in parts[0].names}
    for schema in parts:
        for column in (column for column in schema.shown if column.kind != Empty.name):
            pure = not column.type.ordered or schema.is_pure(column)
            found[column.name].add(column.type.sdtype if pure else "categorical")
    return {name: {"sdtype": types.pop() if len(types) == 1 else "categorical"} for name, types in found.items()}
