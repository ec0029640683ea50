"""A column that sums up the rows below its own."""

from synthehr.documents import Record


class Total(Record):
    table: str
    column: str | None
    """The column that is added up. None for the number of rows."""
    flag: bool = False
    """Whether the column is never above 1, and so only says if there is anything to count."""
    blank_at_zero: bool | None = None
    blank_otherwise: bool | None = None
    """Whether the cell is blank where the total is zero, and elsewhere. None leaves that as it was drawn."""

    def __str__(self) -> str:
        what = "the number of" if self.column is None else f"the sum of {self.column!r} over"
        return f"{what} its rows in {self.table!r}" + ", up to 1" * self.flag
