"""`run`: hold out patients, fit, write the release, and evaluate it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from synthehr.errors import SynthehrError
from synthehr.evaluation.report import REPORT_FILES, Report, assess
from synthehr.files import PathLike, check_output
from synthehr.launch import world_size
from synthehr.privacy.linking import hold_out
from synthehr.progress import Progress, silent
from synthehr.release import check_release, synthetic_path, write_release
from synthehr.roles import resolve_roles
from synthehr.synthesizer import Synthesizer
from synthehr.tables.extract import DataSource, load_tables


def run(
    synthesizer: Synthesizer,
    data: DataSource,
    out: PathLike,
    *,
    quasi_identifiers: Sequence[str] = (),
    sensitive: Sequence[str] = (),
    progress: Progress = silent,
) -> Report:
    """Write `out/release`, which may be shared, and `out/private`, which may not."""
    if world_size() > 1:
        raise SynthehrError("Only `fit` runs on several ranks; run this in one process.")
    release, private, options = Path(out) / "release", Path(out) / "private", synthesizer.options
    for name in REPORT_FILES:
        check_output(private / name, data, synthesizer.schema)
    progress("Reading", 0, 1)
    roles = resolve_roles(load_tables(data), synthesizer.schema, options.patient_id)
    linked = not roles.extract.alone
    check_release(release, linked, data, synthesizer.schema)
    for name in (*quasi_identifiers, *sensitive):
        roles.locate(name, "quasi-identifier or sensitive column")
    training, holdout = hold_out(roles.extract)
    roles = replace(roles, extract=training)
    write_release(synthesizer.fit(roles, progress), release, progress)
    # An earlier report must not seem to vouch for the new release if this evaluation is cut short.
    for name in REPORT_FILES:
        (private / name).unlink(missing_ok=True)
    report = assess(
        roles,
        holdout.tables,
        load_tables(synthetic_path(release, linked)),
        target=options.target,
        policy=synthesizer.policy,
        certificate=synthesizer.certificate,
        quasi_identifiers=quasi_identifiers,
        sensitive=sensitive,
        left_out=synthesizer.left_out,
        progress=progress,
    )
    report.save(private)
    return report
