"""The folder that may be shared. It is made from the fitted model alone."""

import math
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from synthehr.errors import SynthehrError
from synthehr.files import PathLike, check_output, replacing
from synthehr.modelfile import Fitted
from synthehr.pages import render_page
from synthehr.progress import Progress, silent
from synthehr.synthesizer import Synthesizer
from synthehr.tables.writing import check_folder

RELEASE_FILES = ("model.synthehr", "certificate.json", "datasheet.html")


def synthetic_path(folder: PathLike, linked: bool) -> Path:
    """A file for one table, and a folder for linked ones."""
    return Path(folder) / ("synthetic" if linked else "synthetic.csv")


def check_release(folder: PathLike, linked: bool, *inputs: object) -> None:
    """Refuse a folder that cannot take a release, or where it would overwrite one of the inputs."""
    for name in RELEASE_FILES:
        check_output(Path(folder) / name, *inputs)
    if (other := synthetic_path(folder, not linked)).exists():
        raise SynthehrError(f"{other} is from another release, which the new certificate would not cover; move it.")
    if linked:
        check_folder(synthetic_path(folder, linked))
    else:
        check_output(synthetic_path(folder, linked), *inputs)


def write_release(synthesizer: Synthesizer, folder: PathLike, progress: Progress = silent) -> None:
    """Write all the files, or leave an earlier release as it was."""
    with ExitStack() as stack:
        model, certificate, sheet = (stack.enter_context(replacing(Path(folder) / name)) for name in RELEASE_FILES)
        synthesizer.save(model)
        certificate.write_text(synthesizer.certificate.to_json(), encoding="utf-8")
        sheet.write_text(datasheet(synthesizer.fitted), encoding="utf-8")
        synthesizer.write(synthetic_path(folder, synthesizer.linked), seed=synthesizer.options.seed, progress=progress)


def datasheet(fitted: Fitted) -> str:
    closeness = {}
    for table, chain in zip(fitted.tables, fitted.chains, strict=True):
        for column in table.layout.shown:
            if table.relation is not None and column.fields and not column.parts:
                field, mixture = table.layout.fields[column.fields[0]], chain.mixture
                counts = field.level_mass()
                gap = np.abs(mixture.block(column.fields[0]) @ mixture.weights - counts / counts.sum()).sum() / 2
                noise = min(1, len(counts) * field.sigma / math.sqrt(2 * math.pi) / counts.sum())
                closeness[table.relation.label(column.name)] = (float(gap), noise)
    histories = any(table.history for table in fitted.tables)
    return render_page(
        "datasheet.html", certificate=fitted.certificate, target=fitted.target, closeness=closeness, histories=histories
    )
