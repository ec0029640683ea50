"""Stand-ins for identifiers. Each is evidently made up, and lies in a range reserved for examples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The text before a row's number, the text after it, its digits, and how many numbers the range has.
_FORMS = {
    "name": ("Synthetic Person ", "", 6, None),
    "facility": ("Synthetic Facility ", "", 2, 100),
    "email": ("person", "@example.invalid", 6, None),
    "web address": ("https://example.invalid/", "", 6, None),
    "ip address": ("192.0.2.", "", 1, 255),
    "phone": ("202-555-01", "", 2, 100),
    "social security number": ("000-00-", "", 4, 10_000),
    "address": ("Synthetic Place ", "", 6, None),
    "postcode": ("SYN", "", 2, 100),
}
_SERIAL = ("SYN-", "", 7, None)


def made_up(kind: str, places: np.ndarray) -> pa.Array:
    """The identifiers of the rows or patients at these places, counted from 0."""
    before, after, digits, limit = _FORMS.get(kind, _SERIAL)
    numbers = places + 1
    text = pa.array(numbers % limit if limit else numbers).cast(pa.string())
    return pc.binary_join_element_wise(before, pc.utf8_lpad(text, digits, "0"), after, "")
