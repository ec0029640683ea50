"""How tables are linked, from names and from the schema."""

import numpy as np
import pandas as pd
import pytest

from synthehr import SynthehrError, Synthesizer
from synthehr.documents import Document
from synthehr.io.folders import load_tables
from synthehr.records.extract import Extract
from synthehr.records.linking import hold_out, link
from synthehr.spec.roles import resolve_roles
from synthehr.spec.template import draft_schema

LAYOUTS = {
    "one shared id": (
        {"a": "id age", "b": "id days test value"},
        {"a": ("id", None), "b": ("id", None)},
    ),
    "an id in every table": (
        {"patients": "Id sex", "encounters": "Id PATIENT start", "labs": "id ENCOUNTER value"},
        {"patients": ("Id", None), "encounters": ("PATIENT", None), "labs": (None, "encounters")},
    ),
    "row ids beside a patient key": (
        {"people": "id patient_id", "visits": "id Patient_ID", "drugs": "id patient_id visit_id"},
        {"people": ("patient_id", None), "visits": ("Patient_ID", None), "drugs": ("patient_id", "visits")},
    ),
    "a record number beside the key": (
        {"patients": "id mrn", "visits": "visit_id patient_id"},
        {"patients": ("id", None), "visits": ("patient_id", None)},
    ),
    "MIMIC": (
        {
            "PATIENTS": "row_id subject_id",
            "ADMISSIONS": "row_id subject_id hadm_id admission_type_id",
            "ICUSTAYS": "row_id subject_id hadm_id icustay_id",
            "CHARTEVENTS": "row_id subject_id hadm_id icustay_id itemid",
            "D_ITEMS": "row_id itemid label",
        },
        {
            "PATIENTS": ("subject_id", None),
            "ADMISSIONS": ("subject_id", None),
            "ICUSTAYS": ("subject_id", "ADMISSIONS"),
            "CHARTEVENTS": ("subject_id", "ICUSTAYS"),
        },
    ),
    "visits that no table lists": (
        {"patients": "Id", "conditions": "PATIENT ENCOUNTER", "medications": "PATIENT ENCOUNTER"},
        {"patients": ("Id", None), "conditions": ("PATIENT", None), "medications": ("PATIENT", None)},
    ),
    "a key named the other way round": (
        {"patients": "id", "visits": "id id_patient"},
        {"patients": ("id", None), "visits": ("id_patient", None)},
    ),
    "a short name that means something else": (
        {"encounters": "encounter_id patient_id pid", "procedures": "encounter_id pid"},
        {"encounters": ("patient_id", None), "procedures": (None, "encounters")},
    ),
    "eICU": (
        {"patient": "patientunitstayid uniquepid", "diagnosis": "diagnosisid patientunitstayid"},
        {"patient": ("uniquepid", None), "diagnosis": (None, "patient")},
    ),
    "OMOP": (
        {
            "person": "person_id",
            "visit_occurrence": "visit_occurrence_id person_id",
            "measurement": "measurement_id person_id visit_occurrence_id",
        },
        {
            "person": ("person_id", None),
            "visit_occurrence": ("person_id", None),
            "measurement": ("person_id", "visit_occurrence"),
        },
    ),
}


def tables_of(layout):
    return {name: columns.split() for name, columns in layout.items()}


def links(layout, schema=None, patient_id=None):
    relations = resolve_roles(tables_of(layout), schema, patient_id).layout.relations
    return {relation.name: (relation.patient, relation.parent) for relation in relations}


@pytest.mark.parametrize("name", LAYOUTS)
def test_links_follow_from_names_and_survive_the_drafted_schema(name, tmp_path):
    layout, expected = LAYOUTS[name]
    assert links(layout) == expected
    (tmp_path / "s.yaml").write_text(draft_schema(tables_of(layout)), encoding="utf-8")
    assert set(Document(tmp_path / "s.yaml").content["tables"]) == set(layout)
    assert links(layout, tmp_path / "s.yaml") == expected


OPAQUE = {"t1": "a x", "t2": "b c", "t3": "d y"}
OPAQUE_LINKS = {"t1": ("a", None), "t2": ("c", None), "t3": (None, "t2")}


def test_links_from_a_schema():
    tables = {"t1": {"key": "a"}, "t2": {"key": "b", "references": {"c": "t1"}}, "t3": {"references": {"d": "t2"}}}
    assert links(OPAQUE, {"tables": tables}) == OPAQUE_LINKS


def test_links_from_sdv_metadata():
    names = ("parent_table_name", "parent_primary_key", "child_table_name", "child_foreign_key")
    metadata = {
        "tables": {t: {"columns": {c: {"sdtype": "id"} for c in columns.split()}} for t, columns in OPAQUE.items()},
        "relationships": [dict(zip(names, own.split(), strict=True)) for own in ("t1 a t2 c", "t2 b t3 d")],
    }
    assert links(OPAQUE, metadata) == OPAQUE_LINKS


@pytest.mark.parametrize(
    ("layout", "schema", "message"),
    [
        (OPAQUE, None, "--patient-id"),
        ({"patients": "id", "visits": "patient_id", "labs": "mrn"}, None, "nothing links it"),
        ({"visits": "id ward", "labs": "visit_id"}, None, "--patient-id"),
        ({"a": "id chart_no", "b": "id x"}, None, "--patient-id"),
        (
            {"a": "mrn", "b": "patient_id"},
            {"tables": {"b": {"public": True, "columns": {"patient_id": "drop"}}}},
            "belong",
        ),
        ({"visits": "mrn visit_id", "b": "visit_id"}, {"tables": {"b": {"public": True}}}, "belong"),
        ({"a": "patient_id visit_id", "b": "patient_id visit_id", "c": "visit_id"}, None, "make it the `key`"),
        ({"a": "patient_id", "b": "patient_id x"}, {"tables": {"b": {"public": True}}}, "belong to patients"),
        ({"a": "id x", "b": "id y"}, {"tables": {"a": {"public": True}}}, "belong to patients"),
        ({"a": "patient_id"}, {"tables": {"aa": {}}}, "Did you mean 'a'"),
        ({"a": "patient_id"}, {"columns": {"patient_id": "drop"}}, "goes under `tables`"),
        (
            {"a": "patient_id k j", "b": "patient_id k j"},
            {"tables": {"a": {"key": "k", "references": {"j": "b"}}, "b": {"key": "j", "references": {"k": "a"}}}},
            "refer to each other",
        ),
    ],
)
def test_unclear_links_are_refused(layout, schema, message):
    with pytest.raises(SynthehrError, match=message):
        links(layout, schema)


def extract_of(**tables):
    return Extract.resolve(load_tables({name: pd.DataFrame(own) for name, own in tables.items()}), None, None)


def test_rows_find_their_patient_through_their_parent():
    visits = {"patient_id": ["a", "B", "b", ""], "visit_id": ["1", "02", "3", "4"]}
    owners = link(extract_of(visits=visits, labs={"visit_id": ["2", "1.0", "9", "", "4"], "x": 1}))
    a, b = owners["visits"].patients[:2]
    assert owners["labs"].patients.tolist() == [b, a, -1, -1, -1]


def test_a_visit_key_that_two_patients_share_needs_the_patient_key():
    visits = {"patient_id": ["a", "b"], "visit_id": [1, 1]}
    with pytest.raises(SynthehrError, match="several patients"):
        link(extract_of(visits=visits, labs={"visit_id": [1]}))
    owners = link(extract_of(visits=visits, labs={"visit_id": [1, 1], "patient_id": ["b", "c"]}))
    assert owners["labs"].parents.tolist() == [1, -1]


def test_the_holdout_takes_a_patient_from_every_table():
    extract = extract_of(visits={"patient_id": range(500), "visit_id": range(500)}, labs={"visit_id": range(500)})
    for side in hold_out(extract):
        visits, labs = (side.tables[name].to_pandas()["visit_id"].tolist() for name in ("visits", "labs"))
        assert visits == labs and 0 < len(labs) < 500


def test_folders_that_cannot_be_read(tmp_path):
    with pytest.raises(SynthehrError, match="has no CSV"):
        load_tables(tmp_path)
    for name in ("a.csv", "A.tsv"):
        (tmp_path / name).write_text("x\n1\n")
    with pytest.raises(SynthehrError, match="the same table"):
        load_tables(tmp_path)
    with pytest.raises(SynthehrError, match="cannot be named"):
        load_tables({"../up": pd.DataFrame({"x": [1]})})


def test_a_dropped_column_is_still_the_patient_key():
    schema = {"tables": {"visits": {"columns": {"mrn": "drop"}}}}
    assert links({"visits": "id mrn", "labs": "visit_id"}, schema) == {
        "visits": ("mrn", None),
        "labs": (None, "visits"),
    }


def test_a_declared_key_of_stays_is_not_taken_for_the_patient_key():
    tables = {"patient": {"key": "patientunitstayid"}, "diagnosis": {"references": {"patientunitstayid": "patient"}}}
    assert links(LAYOUTS["eICU"][0], {"tables": tables}) == LAYOUTS["eICU"][1]


def test_a_declared_reference_wins_over_a_matching_name():
    tables = {"patients": {"key": "id"}, "visits": {"references": {"patient_id": "patients"}}}
    found = links({"patients": "id patient_id", "visits": "patient_id"}, {"tables": tables}, "patient_id")
    assert found == {"patients": ("patient_id", None), "visits": (None, "patients")}


def test_a_public_table_loses_the_columns_that_the_schema_withholds():
    wards = {"public": True, "columns": {"head": "drop", "phone": "identifier"}}
    tables = tables_of({"visits": "patient_id ward", "wards": "ward head phone floor"})
    assert resolve_roles(tables, {"tables": {"wards": wards}}, None).layout.public["wards"] == ["ward", "floor"]


@pytest.mark.parametrize("folder", [False, True])
def test_an_id_of_visits_is_not_taken_for_the_patient_key_because_it_repeats(folder):
    visit = np.arange(7500).repeat(2)
    table = pd.DataFrame({"id": visit, "holder": 10**8 + visit // 5, "ward": "a"})
    with pytest.raises(SynthehrError, match="holder' repeats"):
        Synthesizer(epsilon=6).fit({"rows": table} if folder else table)


@pytest.mark.parametrize("name", ["one shared id", "an id in every table", "MIMIC", "OMOP"])
def test_declaring_one_table_s_patient_key_keeps_the_other_links(name):
    layout, expected = LAYOUTS[name]
    table, (key, _) = next(iter(expected.items()))
    assert links(layout, {"tables": {table: {"patient_id": key}}}) == expected


VISITS = {"patients": "patient_id", "visits": "visit_id patient_id"}


@pytest.mark.parametrize(
    ("layout", "references", "loose"),
    [
        (VISITS | {"t": "patient_id from_visit_id to_visit_id"}, "from_visit_id:visits to_visit_id:visits", ""),
        (VISITS | {"t": "visit_id_1 visit_id_2"}, "visit_id_1:visits visit_id_2:visits", ""),
        (VISITS | {"t": "patient_id ordering_visit_id visit_id"}, "visit_id:visits ordering_visit_id:visits", ""),
        ({"patients": "id", "visits": "id patient_id", "t": "to_visit_id"}, "to_visit_id:visits", ""),
        ({"patients": "id", "t": "id patient_id previous_id"}, "previous_id:t", ""),
        ({"person": "person_id", "t": "person_id stay_id preceding_stay_id"}, "preceding_stay_id:t", ""),
        # One such key does not put a table under the visits: it may be the table of patients.
        (VISITS | {"t": "patient_id index_visit_id"}, "", "index_visit_id"),
        ({"t": "patient_id encounter days_since_encounter", "labs": "encounter"}, "", ""),
    ],
)
def test_a_key_may_add_a_word_to_another_s_name(layout, references, loose):
    relation = next(own for own in resolve_roles(tables_of(layout), None, None).layout.relations if own.name == "t")
    assert relation.references == dict(own.split(":") for own in references.split())
    assert relation.loose == tuple(loose.split())


def test_keys_to_their_visits_leave_the_patients_on_top():
    layout = VISITS | {"patients": "patient_id first_visit_id last_visit_id"}
    patients = resolve_roles(tables_of(layout), None, None).layout.relations[0]
    assert (patients.name, patients.parent, patients.loose) == ("patients", None, ("first_visit_id", "last_visit_id"))
