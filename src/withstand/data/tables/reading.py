"""How to read a table. Nothing heavy is imported here, since the command line's help needs it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Reading:
    """What the user has said about a table. None means that the file is to show it."""

    header: bool = True
    drop: list[str] | None = None
    text: list[str] | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
