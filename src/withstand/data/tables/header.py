"""Finding the row of column names below any titles."""

from collections import Counter
from collections.abc import Sequence

from withstand.data.tables.cells import is_missing, looks_numeric
from withstand.data.tables.rows import Row


def first_row(rows: Sequence[Row], even: bool) -> int:
    """The position of the table's first row: its header, if it has one.

    Titles fill fewer cells than the table does. `even` says that the table's rows have one length, so that a
    row of another length is not taken for the fullest.
    """
    lengths = Counter(len(row.cells) for row in rows)
    usual = max(lengths, key=lambda length: (lengths[length], length))
    filled = [sum(bool(cell.strip()) for cell in row.cells) for row in rows]
    most = max(count for count, row in zip(filled, rows, strict=True) if not even or len(row.cells) == usual)
    fullest = next(index for index, count in enumerate(filled) if count >= most)
    if not any(map(looks_numeric, rows[fullest].cells)):
        return fullest
    # The fullest row holds data, so a row above that fills most of the columns is part of the table.
    start = fullest
    while start > 0 and (2 * filled[start - 1] > most or any(map(looks_numeric, rows[start - 1].cells[:1]))):
        start -= 1
        if not any(map(looks_numeric, rows[start].cells)):
            break
    return start


def reads_as_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a supposed header has numbers wherever the rows below do, and words that recur below."""
    cells = [cell.strip() for cell in row.cells]
    counted = [cell for cell in cells if looks_numeric(cell)]
    if not counted or not below:
        return False
    if len(counted) > 1 and counted == [str(index) for index in range(len(counted))]:
        return False  # the names that pandas gives
    for position, cell in enumerate(cells):
        column = {other.cells[position].strip() for other in below if position < len(other.cells)}
        is_identifier = len(column) == len(below) and not any(map(looks_numeric, column))
        if not (looks_numeric(cell) or is_missing(cell) or cell in column or is_identifier):
            return False
    return True
