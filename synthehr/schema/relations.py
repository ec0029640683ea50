"""How the tables of a folder are linked: by the schema, or else by their names and their columns' names."""

import graphlib
from collections import defaultdict
from collections.abc import Mapping

from synthehr.cells import names
from synthehr.errors import SynthehrError, require_column
from synthehr.schema.declared import Declared
from synthehr.tables.extract import Extract, Relation
from synthehr.tables.table import Table


class _Links:
    def __init__(self, tables: Mapping[str, Table], declared: Declared) -> None:
        self.own = {name: declared.table(name) for name in tables}
        self.columns = {
            name: [column for column in table.names if self.own[name].column(column).kind != "drop"]
            for name, table in tables.items()
        }
        self.private = [name for name in tables if not self.own[name].public]
        self.keys = {name: own.key for name, own in self.own.items() if own.key}
        self.references = {name: dict(own.references) for name, own in self.own.items()}
        self.patients: dict[str, str] = {}
        self.loose: defaultdict[str, list[str]] = defaultdict(list)
        for found in self.references.values():
            for column, table in found.items():
                self.keys[table] = self.keys.get(table) or self.twin(table, column) or self.twin(table, "id") or ""
                if not self.keys[table]:
                    raise SynthehrError(f"{column!r} refers to {table!r}; name that table's `key` in the schema.")

    def twin(self, table: str, column: str) -> str | None:
        """The table's column of this name, however it is written."""
        return next((own for own in self.columns[table] if names.words(own) == names.words(column)), None)

    def refer(self, table: str, column: str, parent: str, key: str) -> None:
        if table != parent and column not in self.references[table] and self.keys.setdefault(parent, key) == key:
            self.references[table][column] = parent

    def link_bare_ids(self) -> None:
        """`encounters.id` is what `labs.encounter_id` refers to."""
        for parent in self.columns:
            key = self.twin(parent, "id")
            people = names.lists_patients(parent)
            for table, column in ((t, c) for t in self.private for c in self.columns[t]) if key else ():
                named = names.refers_to(column, parent) or (people and names.patient_key([column]))
                if key and named and self.twin(parent, column) is None:
                    self.refer(table, column, parent, key)

    def find_patients(self, patient_id: str | None) -> None:
        self.patients = {table: own.patient_id for table, own in self.own.items() if own.patient_id}
        for table, column in self.patients.items():
            require_column(column, self.columns[table], "patient key")
        everything = [column for table in self.private for column in self.columns[table]]
        if patient_id is not None:
            require_column(patient_id, everything, "patient key")
        elif not self.patients:
            patient_id = self._likeliest_patient_key(everything)
        for table in self.columns if patient_id else ():
            column = self.twin(table, patient_id or "") or ""
            # Beside a foreign key, or in a lookup table, a bare `id` only numbers the rows.
            if column and not (_is_bare(column) and (self.references[table] or table not in self.private)):
                self.patients.setdefault(table, column)
        if patient_id and _is_bare(patient_id) and any(table in self.keys for table in self.patients):
            parents = [table for table in self.patients if table in self.keys]
            self.patients = {t: self.patients[t] for t in list(filter(names.lists_patients, parents)) or parents[:1]}
        for _ in self.private:
            self._follow_references()

    def _likeliest_patient_key(self, everything: list[str]) -> str:
        named = [column for column in everything if not _is_bare(column)]
        roots = [table for table in self.private if table in self.keys and not self.references[table]]
        listed = [table for table in roots if names.lists_patients(table)]
        found = (
            # A key that links tables serves better than a record number that only one of them has.
            names.patient_key([column for column in named if len(self._holders(column)) > 1])
            or (listed and names.patient_key([self.keys[listed[0]]]))
            or names.patient_key(named)
            or (len(listed or roots) == 1 and self.keys[(listed or roots)[0]])
            or (not roots and names.patient_key(everything))
        )
        if not found:
            raise SynthehrError("No column is named like a patient key; pass --patient-id with the one that is.")
        return found

    def _holders(self, column: str) -> list[str]:
        return [table for table in self.private if self.twin(table, column)]

    def _follow_references(self) -> None:
        """A column that refers to a patient key is one, and so is the key that it refers to."""
        for table, found in self.references.items():
            for column, parent in found.items():
                if self.patients.get(parent) == self.keys[parent]:
                    self.patients.setdefault(table, column)
                elif self.patients.get(table) == column:
                    self.patients.setdefault(parent, self.keys[parent])

    def link_shared_keys(self) -> None:
        """A key that several tables have belongs to the one that is named after it."""
        shared: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for table in self.private:
            for column in self.columns[table]:
                if column != self.patients.get(table) and column not in self.references[table]:
                    shared[names.words(column)][table] = column
        # Keys that a table is named after go first, which leaves `hadm_id` to ADMISSIONS and not to ICUSTAYS.
        for word in sorted(shared, key=lambda word: not any(names.refers_to(word, table) for table in shared[word])):
            holders, event = shared[word], names.names_an_event(word)
            candidates = (
                [table for table, column in holders.items() if self.keys.get(table) == column and word != "id"],
                [table for table in holders if (event or word.endswith("id")) and names.refers_to(word, table)],
                [table for table in holders if event and table in self.patients],
                [table for table in holders if event and names.lists_visits(table) and table not in self.keys],
            )
            owner = next((found[0] for found in candidates if len(found) == 1), None)
            if owner is not None:
                if event and names.refers_to(word, owner):
                    self.keys.setdefault(owner, holders[owner])
                for table, column in holders.items():
                    self.refer(table, column, owner, holders[owner])
            elif event and len(holders) > 1 and all(table in self.patients for table in holders):
                for table, column in holders.items():
                    self.loose[table].append(column)
            elif event and len(holders) > 1:
                raise SynthehrError(
                    f"The tables {', '.join(map(repr, holders))} all have {next(iter(holders.values()))!r}. In a "
                    "schema file, make it the `key` of the table that has one row for each, or `drop` it if none has."
                )

    def link_lookups(self) -> None:
        for lookup in (name for name in self.columns if name not in self.private):
            # Where a bare `id` is the patient key of every table, it is this one's too.
            keyed = all(map(_is_bare, self.patients.values())) and self.twin(lookup, "id") and lookup not in self.keys
            if (
                keyed
                or lookup in self.patients
                or any(parent in self.private for parent in self.references[lookup].values())
            ):
                raise SynthehrError(f"{lookup!r} is declared public, but its rows belong to patients.")
            used = [c for c in self.columns[lookup] if self._holders(c) and not names.fits(c, "(row )?id")]
            key = self.keys.get(lookup) or next(iter(used), None)
            for table in self.private if key in used else ():
                if key and (column := self.twin(table, key)):
                    self.refer(table, column, lookup, key)

    def relations(self) -> list[Relation]:
        parents = {
            table: {
                c: p
                for c, p in self.references[table].items()
                if p in self.private and p != table and c != self.patients.get(table)
            }
            for table in self.private
        }
        try:
            order = list(
                graphlib.TopologicalSorter({t: list(found.values()) for t, found in parents.items()}).static_order()
            )
        except graphlib.CycleError as cycle:
            raise SynthehrError(f"These tables refer to each other: {' → '.join(cycle.args[1])}.") from cycle
        found: dict[str, Relation] = {}
        ancestors: dict[str, list[str]] = {}
        for table in order:
            linked = {column: parent for column, parent in parents[table].items() if parent in found}
            foreign_key = max(linked, key=lambda column: len(ancestors[linked[column]]), default=None)
            if foreign_key is not None or table in self.patients:
                ancestors[table] = [] if foreign_key is None else [linked[foreign_key], *ancestors[linked[foreign_key]]]
                found[table] = self._relation(table, foreign_key)
        return sorted(found.values(), key=lambda relation: (len(ancestors[relation.name]), not relation.lists_patients))

    def _relation(self, table: str, foreign_key: str | None) -> Relation:
        patient = self.patients.get(table)
        return Relation(
            name=table,
            patient=patient,
            key=self.keys.get(table),
            foreign_key=foreign_key,
            loose=tuple(self.loose[table]),
            references={column: parent for column, parent in self.references[table].items() if column != patient},
            lists_patients=foreign_key is None and (names.lists_patients(table) or self.keys.get(table) == patient),
        )


def _is_bare(column: str) -> bool:
    return names.words(column) == "id"


def relate(tables: Mapping[str, Table], declared: Declared, patient_id: str | None) -> Extract:
    links = _Links(tables, declared)
    links.link_bare_ids()
    links.find_patients(patient_id)
    links.link_shared_keys()
    links.link_lookups()
    relations = links.relations()
    linked = {relation.name: tables[relation.name] for relation in relations}
    public = {name: table for name, table in tables.items() if name not in links.private}
    keys = {name: links.keys[name] for name in public if name in links.keys}
    return Extract(linked, tuple(relations), public, keys, tuple(name for name in links.private if name not in linked))
