"""Columns that describe a person and not an event: sex, birth date, age and height."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from synthehr.cells import dates, formats, names, numbers
from synthehr.cells.formats import Format
from synthehr.records.patients import NOBODY

Trait = Literal["sex", "birth", "old date", "age", "height"]

_SAMPLE = 1_000
# How the sexes are written, so that the column's name does not matter. Initials serve many languages.
_SEXES = [
    set(pair.split("/"))
    for pair in [
        "m/f",
        "m/w",
        "h/f",
        "m/v",
        "m/k",
        "m/z",
        "m/ž",
        "h/m",
        "e/k",
        "m/n",
        "м/ж",
        "男/女",
        "男性/女性",
        "남/여",
        "male/female",
        "man/woman",
        "men/women",
        "boy/girl",
        "männlich/weiblich",
        "mann/frau",
        "homme/femme",
        "masculin/féminin",
        "hombre/mujer",
        "masculino/femenino",
        "masculino/feminino",
        "maschio/femmina",
        "man/vrouw",
        "8507/8532",
    ]
]
_SEX = r"(\w+ )?(sex|gender|male|female|geschlecht|geschl|sexe|sexo|sesso|geslacht|riagendr)( \w+){0,2}"
_BIRTH = r".*(birth|\bborn\b|\b[dy]ob\b|geb|naiss|nacim|nasc).*"
_AGE = r"(\w+ )?(age|alter|edad|idade|età|âge|leeftijd)( (in )?(years|yrs|group|band)| at \w+)?"
# Events in an extract seldom spread over this many years, and births nearly always do.
_YEARS_OF_BIRTHS = 20


@dataclass(frozen=True, eq=False)
class Coded:
    """A dictionary-encoded column: `codes` are each row's place in `values`, or NOBODY for a blank."""

    name: str
    values: pa.Array
    codes: np.ndarray

    @cached_property
    def _sample(self) -> np.ndarray:
        spaced = self.codes[:: len(self.codes) // (20 * _SAMPLE) + 1]
        filled = spaced[spaced != NOBODY]
        return filled[:: len(filled) // _SAMPLE + 1]

    @cached_property
    def _formats(self) -> np.ndarray:
        used, counts = np.unique(self._sample, return_counts=True)
        return np.bincount(
            formats.classify(self.values.take(used), names.holds_diagnoses(self.name)), counts, len(Format)
        )

    def mostly(self, *wanted: Format) -> bool:
        """Whether most of a sample of the filled cells have one of these formats."""
        return bool(self._formats[list(wanted)].sum() > self._formats.sum() / 2)

    @property
    def fractional(self) -> bool:
        return bool((self._parsed(self._sample) % 1 > 0).mean() > 0.5) and not self.mostly(Format.DATE)

    def quantities(self, rows: np.ndarray) -> np.ndarray:
        """These rows as numbers, or as years if they are dates; NaN for other cells."""
        return self._parsed(self.codes[rows])

    def _parsed(self, codes: np.ndarray) -> np.ndarray:
        cells = self.values.take(pa.array(codes, mask=codes == NOBODY)).fill_null("")
        return (
            dates.parse_dates(cells) / dates.YEAR + 1970 if self.mostly(Format.DATE) else numbers.parse_numbers(cells)
        )

    @cached_property
    def trait(self) -> Trait | None:
        """What the column says about a person, if anything. An 'old date' has the spread of births but not the name."""
        used, counts = np.unique(self._sample, return_counts=True)
        if len(used) < 2:
            return None
        two = np.argsort(counts)[-2:]
        spelled = set(self.values.take(used[two]).to_pylist()) in _SEXES
        if counts[two].sum() > 0.8 * counts.sum() and (spelled or names.fits(self.name, _SEX)):
            return "sex"
        if names.fits(self.name, _AGE):
            return "age"
        if names.fits(self.name, r"(\w+ )?height( \w+)?|ht( cm| in)?"):
            return "height"
        named = names.fits(self.name, _BIRTH)
        if not (self.mostly(Format.DATE) or named):
            return None
        low, high = np.quantile(np.nan_to_num(self._parsed(self._sample), nan=2000), [0.05, 0.95])
        if named and dates.FIRST_YEAR < low < high < dates.LAST_YEAR:
            return "birth"
        return "old date" if self.mostly(Format.DATE) and high - low > _YEARS_OF_BIRTHS else None
