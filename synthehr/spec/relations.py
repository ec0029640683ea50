"""How the tables of a folder are linked: by the schema, or else by their names and their columns' names."""

import graphlib
from collections import defaultdict
from collections.abc import Mapping, Sequence

from synthehr.cells import names
from synthehr.errors import SynthehrError, require_column
from synthehr.spec.declared import Declared
from synthehr.spec.layout import Layout, Relation
from synthehr.spec.qualified import qualified_key, qualifies, qualifies_bare_id


class _Links:
    """The keys and foreign keys found so far. Declared ones come first, and each step adds what the names imply."""

    def __init__(self, tables: Mapping[str, Sequence[str]], declared: Declared) -> None:
        self.own = {name: declared.table(name) for name in tables}
        self.columns = tables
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

    def shown(self, lookup: str) -> list[str]:
        """The columns of a public table that its declaration does not withhold."""
        kinds = {column: self.own[lookup].column(column).kind for column in self.columns[lookup]}
        return [
            c for c, kind in kinds.items() if kind != "drop" and (kind != "identifier" or c == self.keys.get(lookup))
        ]

    def twin(self, table: str, column: str) -> str | None:
        """The table's column with this name, ignoring letter case and separators."""
        return next((own for own in self.columns[table] if names.words(own) == names.words(column)), None)

    def refer(self, table: str, column: str, parent: str, key: str) -> None:
        """Record `table.column` as a foreign key to `parent.key`, unless that contradicts an earlier finding."""
        if table != parent and column not in self.references[table] and self.keys.setdefault(parent, key) == key:
            self.references[table][column] = parent

    def link_bare_ids(self) -> None:
        """Link a column such as `labs.encounter_id` to a key that is named only `id`, as in `encounters.id`."""
        everything = [(table, column) for table in self.private for column in self.columns[table]]
        # Keys of different names may number patients differently, so only a sole one is taken for `patients.id`.
        people = {names.words(c) for _, c in everything if names.patient_key([c]) and not _is_bare(c)}
        sole = people if len(people) == 1 else set()
        for parent in self.columns:
            key = self.twin(parent, "id")
            for table, column in everything if key else ():
                named = names.refers_to(column, parent) or (
                    names.lists_patients(parent) and names.words(column) in sole
                )
                if key and named and self.twin(parent, column) is None:
                    self.refer(table, column, parent, key)

    def find_patients(self, patient_id: str | None) -> None:
        """Find each table's column with the patient key. `patient_id` is its name, if the custodian gave one."""
        self.patients = {table: own.patient_id for table, own in self.own.items() if own.patient_id}
        for table, column in self.patients.items():
            require_column(column, self.columns[table], "patient key")
        everything = [column for table in self.private for column in self.columns[table]]
        if patient_id is not None:
            require_column(patient_id, everything, "patient key")
        elif not self.patients:
            patient_id = self._likeliest_patient_key(everything)
        else:
            # The other tables are linked by the declared key's name, or by referring to it.
            patient_id = next(
                (c for table, c in self.patients.items() if not _is_bare(c) or table not in self.keys), None
            )
        for table in self.columns if patient_id else ():
            column = self.twin(table, patient_id or "") or ""
            # Beside a foreign key, or in a lookup table, a bare `id` only numbers the rows.
            numbers_rows = _is_bare(column) and (self.references[table] or table not in self.private)
            parent = self.references[table].get(column)
            if (
                column
                and not numbers_rows
                and (parent is None or self.twin(parent, column) in (None, self.keys[parent]))
            ):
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
        shared = [column for column in named if len(self._holders(column)) > 1]
        root = self.keys[(listed or roots)[0]] if len(listed or roots) == 1 else None
        root = None if root is None or names.names_an_event(root) else root
        # A key that links tables serves better than a record number that only one of them has.
        found = names.patient_key(shared, surely=True) or (listed and root) or names.patient_key(named, surely=True)
        found = found or names.patient_key(shared) or names.patient_key(named)
        if not found and not any(map(names.lists_visits, roots)):
            found = root or (None if roots else names.patient_key(everything))
            keys = {*self.keys.values(), *(column for own in self.references.values() for column in own)}
            # An `id` may only number each table's rows, if another column could name the person.
            found = None if any(names.may_name_a_person(c) for c in named if c not in keys) else found
        if not found:
            raise SynthehrError("It is not clear which column is the patient key; name it with --patient-id.")
        return found

    def _holders(self, column: str) -> list[str]:
        """The private tables that have a column of this name."""
        return [table for table in self.private if self.twin(table, column)]

    def _follow_references(self) -> None:
        """Spread the patient key one step along the foreign keys, in both directions."""
        for table, found in self.references.items():
            for column, parent in found.items():
                if self.patients.get(parent) == self.keys[parent]:
                    self.patients.setdefault(table, column)
                elif self.patients.get(table) == column:
                    self.patients.setdefault(parent, self.keys[parent])

    def link_shared_keys(self) -> None:
        """Where tables share a key such as `visit_id`, find the table that it identifies and link the rest to it."""
        shared: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for table in self.private:
            for column in self.columns[table]:
                taken = column == self.patients.get(table) or column in self.references[table]
                if not taken and self.own[table].column(column).kind != "drop":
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

    def link_qualified_keys(self) -> None:
        """Link keys such as `from_visit_id`. Only two of them, or a table's only link, make a table another's child."""
        keys = {table: key for table in self.private if (key := self._likely_key(table))}
        for table in self.private:
            found: defaultdict[str, list[str]] = defaultdict(list)
            for column in self.columns[table]:
                taken = column in (
                    self.patients.get(table),
                    self.keys.get(table),
                    *self.references[table],
                    *self.loose[table],
                )
                if not taken and self.own[table].column(column).kind in ("auto", "identifier"):
                    for parent in _qualified(table, column, keys)[:1]:
                        found[parent].append(column)
            for parent, columns in found.items():
                above = self._above(table)
                # A patient's `last_visit_id` must not put the patients under their visits.
                adopted = not (above or table in self._above(parent) or names.lists_patients(table))
                if parent in (table, *above) or (adopted and (len(columns) > 1 or table not in self.patients)):
                    self.keys[parent] = keys[parent]
                    self.references[table] |= dict.fromkeys(columns, parent)
                else:
                    self.loose[table] += columns

    def _likely_key(self, table: str) -> str | None:
        """The table's key, also where no other table refers to it. The patient key does not count."""
        own = [c for c in self.columns[table] if c not in (*self.references[table], *self.loose[table])]
        events = [c for c in own if names.names_an_event(c) and not names.counts_rows(c)]
        sole = events[0] if names.lists_visits(table) and len(events) == 1 else None
        key = self.keys.get(table) or self.twin(table, "id") or sole or qualified_key(own)
        return None if key == self.patients.get(table) else key

    def _above(self, table: str) -> set[str]:
        """The private tables that this one refers to, directly or not, by any key but the patient's."""
        found, waiting = set[str](), [table]
        while waiting:
            own = waiting.pop()
            more = {p for c, p in self.references[own].items() if p in self.private and c != self.patients.get(own)}
            waiting += more - found - {own}
            found |= more - {own}
        return found

    def _belongs_to_patients(self, lookup: str) -> bool:
        columns = self.columns[lookup]
        private_keys = [key for table, key in self.keys.items() if table in self.private and not _is_bare(key)]
        # Where a bare `id` is the patient key of every other table, it is this one's too.
        bare = all(map(_is_bare, self.patients.values())) and lookup not in self.keys
        return bool(
            lookup in self.patients
            or names.patient_key(columns, surely=True)
            or any(map(names.names_an_event, columns))
            or any(self.twin(lookup, key) for key in [*private_keys, *["id"] * bare])
            or any(parent in self.private for parent in self.references[lookup].values())
        )

    def link_lookups(self) -> None:
        """Link private tables to public ones, and refuse a public table whose rows belong to patients."""
        for lookup in (name for name in self.columns if name not in self.private):
            if self._belongs_to_patients(lookup):
                raise SynthehrError(f"{lookup!r} is declared public, but its rows belong to patients.")
            used = [c for c in self.shown(lookup) if self._holders(c) and not names.fits(c, "(row )?id")]
            key = self.keys.get(lookup) or next(iter(used), None)
            for table in self.private if key in used else ():
                if key and (column := self.twin(table, key)):
                    self.refer(table, column, lookup, key)

    def relations(self) -> list[Relation]:
        """The tables that lead to a patient, parents first. With several parents, a table takes the deepest."""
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
        return sorted(
            found.values(),
            key=lambda relation: (len(ancestors[relation.name]), not relation.lists_patients, relation.name),
        )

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


def _qualified(table: str, column: str, keys: Mapping[str, str]) -> list[str]:
    """The tables whose `keys` the column may hold, the longest key first."""
    found = [other for other, key in keys.items() if qualifies(column, other, key)]
    found += [table] * (_is_bare(keys.get(table, "")) and qualifies_bare_id(column))
    return sorted(found, key=lambda other: -len(keys[other]))


def relate(tables: Mapping[str, Sequence[str]], declared: Declared, patient_id: str | None) -> Layout:
    """Work out a folder's links from each table's column names and the declarations. No row is read."""
    links = _Links(tables, declared)
    links.link_bare_ids()
    links.find_patients(patient_id)
    links.link_shared_keys()
    links.link_qualified_keys()
    links.link_lookups()
    relations = links.relations()
    linked = {relation.name: tables[relation.name] for relation in relations}
    for name in (name for name in links.private if name not in linked):
        if column := names.patient_key(tables[name], surely=True):
            raise SynthehrError(
                f"The table {name!r} has {column!r}, but nothing links it to the other tables' patients. In a schema "
                "file, give its `patient_id` or its `references`; or take it out of the folder."
            )
    shown = {name: links.shown(name) for name in tables if name not in links.private}
    public = {name: columns for name, columns in shown.items() if columns}
    keys = {name: links.keys[name] for name, columns in public.items() if links.keys.get(name) in columns}
    # A file's name may be a patient's, so that of a table which is left out must not stay in a reference.
    relations = [
        own.model_copy(update={"references": {c: t for c, t in own.references.items() if t in linked or t in public}})
        for own in relations
    ]
    return Layout(linked, tuple(relations), public, keys, tuple(name for name in links.private if name not in linked))
