"""Cells as dates and times of day, in seconds since 1970 or since midnight."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthehr.cells.text import Parts, groups, matches, position, readings

DAY = 86_400
YEAR = 365.25 * DAY
FIRST_YEAR, LAST_YEAR = 1800, 2300
GRAINS = np.array([DAY, 3600, 900, 300, 60, 1], dtype=float)
# Two-digit years up to this one are read as 20xx, as spreadsheets do.
_PIVOT_YEAR = 49
DAY_NUMBER_OF_1970 = 25_569
MIDDLES = np.array([0, 14, 182, 14, 182]) * DAY
"""For each precision of a partial date, how far its middle lies from its start."""

_CLOCK = r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zh>\d\d):?(?P<zm>\d\d)?)?"
_TIME = rf"(?:(?:t|,? |:){_CLOCK}{_ZONE})?$"
_MONTH = r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTHS = pa.array(["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"])
_YEAR = r"(?P<y>\d{4}|\d\d)"
_EITHER_ORDER = rf"^(?P<m>\d\d?)[-/.](?P<d>\d\d?)[-/.]{_YEAR}{_TIME}"
_DIGIT_CLOCK = rf"(?:[t _-]?(?P<H>\d\d)(?:(?P<M>\d\d)(?P<S>\d\d)?)?(?P<half>))?(?:\.\d+)?{_ZONE}$"
# A spreadsheet drops the first zero. No year from 1900 to 2099 can be taken for a month and a day.
_DIGITS_EITHER_ORDER = rf"^(?P<m>\d\d?)(?P<d>\d\d)(?P<y>(?:19|20)\d\d)(?:\.0)?{_TIME}"
_DIGITS = r"^(?P<y>\d{4})(?P<m>0[1-9]|1[0-2])(?P<d>\d\d)"
_SPELLINGS = (
    rf"^(?P<y>\d{{4}})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME}",
    _EITHER_ORDER,
    _DIGITS + _DIGIT_CLOCK,
    _DIGITS + _TIME,
    _DIGITS_EITHER_ORDER,
    rf"^(?P<d>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*{_YEAR}{_TIME}",
    rf"^{_MONTH}[- ](?P<d>\d\d?)(?:st|nd|rd|th)?[-, ]+{_YEAR}{_TIME}",
)

_DIGIT_DATE = r"(1[89]|2[0-3])\d\d(0[1-9]|1[0-2])[0-3]\d|[0-3]?\d[0-3]\d(19|20)\d\d($|\D)"
_MAY_BE_A_DATE = rf"^({_DIGIT_DATE}|\d{{4}}1231|\d+[-/.]\d+[-/.]\d|(\d\S* ?)?[A-Za-z]{{3,9}}[-/.,\d ]{{2}})"
FAR_DATE = r"(?i)^(9999|0001|1753|[2-9]999|3000|4000|4712)-?(12-?31|01-?01)|^(31|12|0?1).{1,5}(9999|0001|1753|2999)\b"
"""What systems write for no date, beyond the years that are read."""

_CENTURY = r"(?P<y>(?:18|19|20|21)\d\d)"
_MONTH_SPELLINGS = (
    rf"^{_CENTURY}(?:[-/]|m)(?P<m>\d\d?)$",
    r"^(?P<y>(?:19|20)\d\d)(?P<m>\d\d)(?:\.0)?$",
    rf"^(?P<m>\d\d?)[-/]{_CENTURY}$",
    rf"^(?P<m>\d\d)\.{_CENTURY}$",
    rf"^{_MONTH}[-/, ]*{_YEAR}$",
    rf"^{_CENTURY}[- ]?{_MONTH}$",
)
MONTH_SHAPE = r"(?i)^(\d{4}([-/m]\d\d?|\d\d(\.0)?|[- ]?[A-Za-z]+)|\d\d?[-/.]\d{4}|[A-Za-z]+\.?[-/, ]*(\d\d|\d{4}))$"

# What forms put in place of an unknown day or month.
MARKS = ("UNKN", "UNK", "UN", "UK", "NK", "XXX", "XX", "xx", "??", "--", "00", "99")
_MARK = "(?:" + "|".join(rf"\Q{mark.lower()}\E" for mark in MARKS) + ")"
_GAP = r"[-/. ]?"
_MARKED_SPELLINGS = (
    rf"^{_CENTURY}{_GAP}(?:{_MARK}|(?P<m>\d\d)){_GAP}{_MARK}$",
    rf"^{_MARK}{_GAP}{_MONTH}{_GAP}{_CENTURY}$",
    rf"^{_MARK}{_GAP}(?:{_MARK}|(?P<m>\d\d)){_GAP}{_CENTURY}$",
    rf"^(?P<m>\d\d?)[-/.]{_MARK}[-/.]{_CENTURY}$",
)
MARKED = rf"(?i)^{_MARK}.*\d{{4}}$|^\d{{4}}.{{2,5}}{_MARK}$|^\d\d?[-/.]{_MARK}[-/.]"

# A day that must come first, a day that must come second, and a date that could be either.
_BARE_YEAR = r"(19|20)\d\d($|\D)"
DAY_ORDER = (
    rf"^(1[3-9]|[23]\d)([-/.]\d\d?[-/.]|(0\d|1[0-2]){_BARE_YEAR})",
    rf"^\d\d?[-/.](1[3-9]|[23]\d)[-/.]|^(0?\d|1[0-2])(1[3-9]|[23]\d){_BARE_YEAR}",
    rf"^\d\d?[-/.]\d\d?[-/.]|^(0?\d|1[0-2])(0\d|1[0-2]){_BARE_YEAR}",
)

# How a date is written back: the first layout whose pattern a cell matches is that cell's vote.
DATE_LAYOUTS = {
    "%Y-%m-%d": r"^\d{4}-",
    "%Y/%m/%d": r"^\d{4}/",
    "%Y.%m.%d": r"^\d{4}\.",
    "%m%d%Y": rf"^\d{{3,4}}{_BARE_YEAR}",
    "%Y%m%d": r"^\d{8}",
    "%m/%d/%Y": r"^\d\d?/\d",
    "%m.%d.%Y": r"^\d\d?\.\d",
    "%m-%d-%Y": r"^\d\d?-\d",
    "%d-%b-%Y": r"^\d\d?-[A-Za-z]",
    "%d/%b/%Y": r"^\d\d?/[A-Za-z]",
    "%d%b%Y": r"^\d\d?[A-Za-z]{3}\d",
    "%d %B %Y": r"^\d.* [A-Za-z]{4}",
    "%d %b %Y": r"^\d.*[A-Za-z]{3}",
    "%B %d, %Y": r"^[A-Za-z]{4}",
    "%b %d, %Y": r"^[A-Za-z]",
}
MONTH_LAYOUTS = {
    **{f"%Y{gap}%m": rf"^\d{{4}}\Q{gap}\E\d\d?(\.0)?$" for gap in ("-", "/", "M")},
    "%Y%m": r"^\d{6}(\.0)?$",
    **{f"%m{gap}%Y": rf"^\d\d?\Q{gap}\E\d{{4}}$" for gap in "/-."},
    **{f"%b{gap}%Y": rf"^[A-Za-z]{{3}}{gap}\d+$" for gap in (" ", "-", "/", "")},
    "%B %Y": r"^[A-Za-z]+\W*\d+$",
    **{f"%Y{gap}%b": rf"^\d{{4}}{gap}[A-Za-z]+$" for gap in "- "},
}
# A year of two digits (y), and a month in capitals (^).
_SHORT_YEAR, _CAPITALS = r"\d\d($|[ :T]\d\d?:)", r"^[^a-z:]*[A-Z]{3,}[-/ ]?"
STYLES = {
    "^y": _CAPITALS + _SHORT_YEAR,
    "^": _CAPITALS,
    "y": rf"^(\d\d?[-/.]\d\d?[-/.]|(\d\d?[-/ ]?)?[A-Za-z]{{3,}}[-/ ]?){_SHORT_YEAR}",
    "": r"[a-z]{2}|^\d\d?[-/.]|^\d{7}",
}
_ZONED = r":\d\d([.,]\d+)? ?(Z|UTC|GMT|[+-]\d\d:?(\d\d)?)$"
TIME_LAYOUTS = {
    "%I:%M:%S %p": r"(?i):\d\d:.*[ap]m$",
    "%I:%M %p": r"(?i)[ap]m$",
    "%H:%M:%S": r":\d\d:",
    "%H:%M": r":",
}
CLOCK_LAYOUTS = {
    "%H%M%S+0000": r"^\d{12,14}(\.\d+)?[+-]\d{4}$",
    "%H%M%S": r"^\d{14}",
    "%H%M": r"^\d{12}",
    "%H": r"^\d{10}",
    "T%H%M%SZ": r"^\d{8}T\d{6}.*Z$",
    **{f"{gap}%H%M%S": rf"^\d{{8}}{gap}\d{{6}}" for gap in "T _"},
    " %H%M": r"^\d{8}.\d{4}$",
    ":%H:%M:%S": r"[A-Za-z]\d+:\d\d:\d\d:",
    ":%H:%M": r"[A-Za-z]{3}\d+:\d\d:\d\d$",
    "T%H:%M:%SZ": _ZONED,
    "T%H:%M:%S": r"\dT\d\d:\d\d:",
    "T%H:%M": r"\dT\d",
    **{f" {layout}": pattern for layout, pattern in TIME_LAYOUTS.items()},
    "": r"",
}


def _whole(digits: pa.Array) -> np.ndarray:
    return pc.utf8_lpad(digits, 1, "0").cast(pa.int64()).to_numpy()


def _clock_seconds(parts: Parts) -> np.ndarray:
    hour, minute, second = (_whole(parts[name]) for name in "HMS")
    valid = (hour < 24) & (minute < 60) & (second < 61)
    half = position(parts["half"], pa.array(["am", "pm"]))
    hour = np.where(half < 0, hour, hour % 12 + 12 * half)
    return np.where(valid, hour * 3600 + minute * 60 + second, np.nan)


def parse_times(values: pa.Array) -> np.ndarray:
    seconds = np.full(len(values), np.nan)
    for _, rows, parts in readings(values, r"^\d\d?:", [f"^{_CLOCK}$"]):
        seconds[rows] = _clock_seconds(parts)
    return seconds


def new_years(years: np.ndarray) -> np.ndarray:
    return np.asarray((years - 1970).astype("datetime64[Y]").astype("datetime64[s]").astype(float))


def within_years(seconds: np.ndarray) -> np.ndarray:
    first, end = new_years(np.array([FIRST_YEAR, LAST_YEAR + 1]))
    return np.where((seconds >= first) & (seconds < end), seconds, np.nan)


def _year_and_month(parts: Parts) -> tuple[np.ndarray, np.ndarray]:
    year, short = _whole(parts["y"]), pc.binary_length(parts["y"]).to_numpy() == 2
    month = position(parts["name"], _MONTHS) + 1 if "name" in parts else _whole(parts["m"])
    return year + short * np.where(year <= _PIVOT_YEAR, 2000, 1900), month


def _midnights(year: np.ndarray, month: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1)
    valid = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(valid, days.astype(np.int64) * DAY, np.nan)


def parse_dates(values: pa.Array, day_first: bool = False, any_year: bool = False) -> np.ndarray:
    """Each cell's moment in UTC, or NaN. `day_first` settles only cells such as 01/02/2024."""
    seconds = np.full(len(values), np.nan)
    for spelling, rows, parts in readings(values, _MAY_BE_A_DATE, _SPELLINGS):
        (year, month), day = _year_and_month(parts), _whole(parts["d"])
        if spelling in (_EITHER_ORDER, _DIGITS_EITHER_ORDER):
            swap = (month > 12) | (day_first & (day <= 12))
            month, day = np.where(swap, day, month), np.where(swap, month, day)
        ahead = np.where(matches(parts["sign"], "-"), -60, 60) * (_whole(parts["zh"]) * 60 + _whole(parts["zm"]))
        midnights = _midnights(year, month, day)
        seconds[rows] = (midnights if any_year else within_years(midnights)) + _clock_seconds(parts) - ahead
    return seconds


def from_day_numbers(days: np.ndarray) -> np.ndarray:
    return np.rint((days - DAY_NUMBER_OF_1970) * DAY)


def parse_day_numbers(values: pa.Array) -> np.ndarray:
    """The moments of the cells that a spreadsheet left as its count of days, from 1927 to 2091."""
    counted = pc.if_else(matches(values, r"^[1-6]\d{4}(\.\d+)?$"), values, None)
    return from_day_numbers(counted.cast(pa.float64()).to_numpy(zero_copy_only=False))


def parse_months(values: pa.Array) -> np.ndarray:
    """Where the month begins, for cells that are a month and no more."""
    seconds = np.full(len(values), np.nan)
    for _, rows, parts in readings(values, MONTH_SHAPE, _MONTH_SPELLINGS):
        seconds[rows] = _midnights(*_year_and_month(parts), 1)
    return seconds


def parse_marked_dates(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """For cells such as UN-APR-1961: where their month or year begins, and whether it is a year."""
    seconds, yearly = np.full(len(values), np.nan), np.zeros(len(values), dtype=bool)
    for _, rows, parts in readings(values, MARKED, _MARKED_SPELLINGS):
        year, month = _year_and_month(parts)
        seconds[rows], yearly[rows] = _midnights(year, np.maximum(month, 1), 1), month == 0
    return seconds, yearly


def parse_partial_dates(values: pa.Array, day_first: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's day, or the middle of its month or year, and what it is.

    That is 0 for a whole date, 1 for a month, 2 for a year, and 3 and 4 for those two with marks for the rest.
    """
    (marked, yearly), years = parse_marked_dates(values), np.full(len(values), np.nan)
    rows, parts = groups(values, rf"^{_CENTURY}(?:\.0)?$")
    years[rows] = new_years(_whole(parts["y"]))
    starts = [parse_dates(values, day_first), parse_months(values), years, np.where(yearly, np.nan, marked), marked]
    found = [start + middle for start, middle in zip(starts, MIDDLES, strict=True)]
    known = list(np.isfinite(found))
    return np.select(known, found, np.nan), np.select(known, list(np.arange(len(found), dtype=float)), np.nan)


def spell(seconds: np.ndarray, layout: str) -> pa.Array:
    """`layout` is a strftime pattern. With `%^b` or `%^B` in it, all is in capitals."""
    text = pc.strftime(pa.array(seconds.astype(np.int64), pa.timestamp("s")), layout.replace("%^", "%"))
    return pc.utf8_upper(text) if "%^" in layout else text
