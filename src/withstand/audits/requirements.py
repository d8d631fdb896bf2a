"""Pass or fail rules, which are tested on an accuracy's lower limit."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from withstand.audits.accuracies import NAMES
from withstand.audits.figures import Figure
from withstand.audits.result import NO_WORST_CASE, AuditResult
from withstand.errors import InputError, check_share, suggestion

_FORM = re.compile(r"([a-z][a-z_ -]*?)\s*(?:>=|≥)\s*(\d+\.?\d*|\.\d+)\s*(%?)", re.IGNORECASE)


@dataclass(frozen=True)
class Requirement:
    """That the population's accuracy `figure` is at least `least`.

    A model that falls short passes with probability at most (1 − confidence)/2, however many other requirements
    it must meet as well.
    """

    figure: str
    least: float

    def __post_init__(self) -> None:
        if self.figure not in NAMES:
            raise InputError(f"no figure {self.figure!r} to require; {suggestion(self.figure, NAMES)}")
        check_share(f"the required {self.figure} accuracy", self.least, zero=True, one=True)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a requirement.

        >>> Requirement.parse("worst-case >= 85%")
        Requirement(figure='worst_case', least=0.85)
        """
        match = _FORM.fullmatch(str(text).strip())
        if match is None:
            raise InputError(f"a requirement looks like 'probabilistic>=0.85', in quotes, not {text!r}")
        name, number, percent = match.groups()
        return cls(re.sub("[ -]", "_", name.lower()), float(Decimal(number) / (100 if percent else 1)))

    def figure_of(self, audit: AuditResult) -> Figure:
        """The figure that it is about."""
        if self.figure in audit._figures:
            return audit._figures[self.figure]
        if audit.worst_case is None:
            raise InputError(f"cannot require {self}: {NO_WORST_CASE}")
        raise InputError(f"cannot require {self}: only a smoothed model has certificates, so use worst_case")

    def met_by(self, audit: AuditResult) -> bool:
        """Whether the audit shows it to hold."""
        return bool(self.figure_of(audit).lower >= self.least)

    def __str__(self) -> str:
        return f"{self.figure}>={self.least:.10g}"
