"""Outputs never replace what is not ours, appear whole, and other people's files cannot do harm."""

import hashlib
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import synthehr
from synthehr import SynthehrError, Synthesizer
from synthehr.cli import commands
from synthehr.css.policy import load_policy

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def here(tmp_path, monkeypatch, cohort):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SYNTHEHR_LEDGER", str(tmp_path / "ledger.json"))
    Path("extract").mkdir()
    cohort[["patient_id", "sex", "age"]][:4000].to_csv("extract/patients.csv", index=False)
    cohort[["patient_id", "bmi"]][:4000].to_csv("extract/labs.csv", index=False)
    return tmp_path


def call(line):
    return CliRunner().invoke(commands.app, line.split(), catch_exceptions=False)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


RUN = "run extract/patients.csv --epsilon 8 --model independent --out out"


@pytest.mark.parametrize(
    "line",
    [
        "fit extract --out extract/patients.csv",
        "fit extract --out ledger.json",
        "fit extract --out new.json --ledger new.json",
        "fit extract/labs.csv --out extract/patients.csv",
        "sample m.synthehr --out extract/patients.csv",
        "perturb extract/labs.csv --out extract/patients.csv",
        "run out/release/real.csv --out out",
        "run extract --out out",
        "run extract --out fresh --ledger fresh/release/l.json",
        "run extract --out mine",
    ],
)
def test_nothing_of_the_user_s_is_replaced_or_shared_and_nothing_is_spent(here, model, line):
    model.save("m.synthehr")
    for path in (Path("out/release/real.csv"), Path("mine/private/report.html")):
        path.parent.mkdir(parents=True)
        path.write_bytes(Path("extract/patients.csv").read_bytes())
    before = contents(here)
    assert call(line).exit_code == 2
    assert contents(here) == before


def test_our_own_outputs_are_replaced_until_someone_edits_them(here, model):
    for _ in range(2):
        model.save("m.synthehr")
        model.write("t.csv", 5)
    Path("t.csv").write_text(Path("t.csv").read_text() + "edited")
    with pytest.raises(SynthehrError, match="not as synthehr wrote it"):
        model.write("t.csv", 5)


def test_a_release_is_replaced_whole_and_its_certificate_has_every_checksum(here):
    assert call(RUN).exit_code == 0
    Path("out/.0123abcd.release").mkdir()
    for stale in ("out/.0123abcd.release/synthetic.csv", "out/private/.0123abcd.report.html"):
        Path(stale).write_text("left by a killed run")
    assert call(RUN.replace("/patients.csv", "")).exit_code == 0
    assert not list(Path("out").rglob(".0123abcd*"))
    files = {
        path.relative_to(here / "out/release").as_posix(): own for path, own in contents(here / "out/release").items()
    }
    listed = json.loads(files.pop("certificate.json"))["files"]
    assert listed == {name: hashlib.sha256(own).hexdigest() for name, own in files.items()}
    assert "synthetic/labs.csv" in listed and "synthetic.csv" not in listed


@pytest.mark.parametrize(
    ("step", "told"), [("api.release.datasheet", "model is saved as"), ("api.run.assess", "has no report")]
)
def test_a_run_that_fails_after_its_fit_says_what_was_written_and_spent(here, monkeypatch, step, told):
    def fail(*_, **__):
        raise SynthehrError("The disk is full.")

    call(RUN)
    before = contents(here / "out/release")
    monkeypatch.setattr(f"synthehr.{step}", fail)
    result = call(RUN)
    assert result.exit_code == 2 and told in result.output and "ε = 16" in result.output
    assert (contents(here / "out/release") == before) == (step == "api.release.datasheet")
    assert not Path("out/private/report.html").exists()


def test_a_run_does_not_fail_on_its_own_split_where_visit_keys_are_blank(tmp_path):
    tables = synthehr.simulate_histories(3000)
    labs = tables["labs"].merge(tables["encounters"][["encounter_id", "patient_id"]]).astype({"encounter_id": "Int64"})
    tables = {
        "encounters": tables["encounters"],
        "labs": labs.assign(encounter_id=labs["encounter_id"].mask(labs.index % 10 == 0)),
    }
    report = synthehr.run(Synthesizer(epsilon=8, model="independent"), tables, tmp_path)
    assert "left out" not in " ".join(report["left_out"])


def test_a_pickle_holds_nothing_exact(cohort):
    table = cohort[["patient_id", "sex"]].assign(patient_id=lambda own: own["patient_id"].mask(own.index < 4321))
    model = Synthesizer(model="independent").fit(table)
    assert "4,321" in model.left_out[0] and b"4,321" not in pickle.dumps(model)
    assert len(pickle.loads(pickle.dumps(model)).sample(7)) == 7


def in_json(member, change):
    def edit(members):
        content = json.loads(members[member])
        change(content)
        members[member] = json.dumps(content).encode()

    return edit


def in_weights(change):
    def edit(members):
        tensors = safetensors.numpy.load(members["weights.safetensors"])
        change(tensors)
        members["weights.safetensors"] = safetensors.numpy.save(tensors)

    return edit


EDITS = {
    "a table outside the folder": in_json("certificate.json", lambda c: c["tables"].update({"../x": "public"})),
    "a table that the model lacks": in_json("certificate.json", lambda c: c["tables"].update(x="public")),
    "a tiny weight": in_json("certificate.json", lambda c: c["tiers"][2].update(weight=1e-7)),
    "no tiers": in_json("certificate.json", lambda c: c.update(tiers=[])),
    "an escape": in_json("certificate.json", lambda c: c["columns"].update({"labs.test": "\x1b[2J"})),
    "an escape in a cell": in_json("model.json", lambda m: m["public"]["wards"]["columns"].update(floor=["\x9b"] * 3)),
    "a missing table": in_json("model.json", lambda m: m["tables"].pop()),
    "a missing field": in_json("model.json", lambda m: m["tables"][1]["layout"]["columns"][1].update(fields=[99])),
    "a parent in a circle": in_json("model.json", lambda m: m["tables"][1].update(parent=1)),
    "NaN weights": in_weights(lambda t: t.update({"0.weights": t["0.weights"] * np.nan})),
    "zero weights": in_weights(lambda t: t.update({"1.probabilities": t["1.probabilities"] * 0})),
    "a missing tensor": in_weights(lambda t: t.pop("2.point_leanings")),
    "a missing member": lambda members: members.pop("model.json"),
    "a bomb": lambda members: members.update({"model.json": members["model.json"] + b" " * (200 << 20)}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_model_is_damaged_and_touches_nothing(tmp_path, monkeypatch, edit):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile(STORED / "v1/folder.synthehr") as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    EDITS[edit](members)
    with zipfile.ZipFile("m", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    for line in ("sample m --out inner/drawn --patients 5", "inspect m"):
        result = call(line)
        assert result.exit_code == 2 and "is damaged" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}x]\n" for i in range(12))


@pytest.mark.parametrize("text", [LAUGHS, "a: &a [*a]", "a: " + "[" * 100_000, "#" * (5 << 20)], ids=len)
def test_an_oversized_document_is_refused_at_a_stated_limit(tmp_path, text):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(SynthehrError, match="the limit of"):
        load_policy(tmp_path / "p.yaml")


def test_a_plain_alias_is_read(tmp_path, cohort):
    (tmp_path / "s.yaml").write_text("columns:\n  smoker: &flag {values: [no, yes]}\n  diabetes: *flag\n")
    assert synthehr.check(cohort, schema=tmp_path / "s.yaml").ok
