"""Pass or fail rules, which are tested on an accuracy's lower limit."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, NamedTuple, Protocol, Self

import pandas as pd

from withstand.arrays import Ints
from withstand.audits import wording
from withstand.audits.accuracies import NAMES, accuracy, groups_of, members, names_in
from withstand.audits.classes import NO_CLASSES, balanced, class_meant, class_rows
from withstand.audits.figures import Figure
from withstand.audits.outcomes import Outcomes
from withstand.audits.record import Record
from withstand.audits.warning_signs import trained_on
from withstand.engine.driver import Driver
from withstand.errors import InputError, check_share, suggestion
from withstand.events import Event

SCOPES = ("recall", "balanced", "every_group")
_NO_CERTIFICATES = "only a smoothed model has certificates, so use worst_case"
_NAME = r"[a-z][a-z_ -]*?"
_FORM = re.compile(
    rf"(?:(?P<scope>{_NAME})\s*(?:\[(?P<label>.*)\]\s*)?\.\s*)?(?P<figure>{_NAME})"
    r"\s*(?:>=|≥)\s*(?P<number>\d+\.?\d*|\.\d+)\s*(?P<percent>%?)",
    re.IGNORECASE,
)
_EXAMPLES = (
    "'probabilistic>=0.85', 'recall[bad].probabilistic>=0.6', 'balanced.worst_case>=0.7' "
    "or 'every_group.clean>=0.8'"
)


class Audited(Protocol):
    _record: Record


class Finding(NamedTuple):
    """What some rows say of a requirement. Its `figure` has no value, and limits of 0 and 1, if rows are lacking."""

    figure: Figure
    subject: Any  # the class that it is about, or the weakest class or group
    parts: dict[Any, Outcomes]  # those of each class or group that it is about, or of all rows under None


@dataclass(frozen=True)
class Requirement:
    """That the population's accuracy `figure` is at least `least`.

    The `scope` "recall" asks it of the class `label`, "balanced" of the mean over the classes, and "every_group"
    of each group. A model that falls short passes with probability at most (1 − confidence)/2, however many other
    requirements it must meet as well.
    """

    figure: str
    least: float
    scope: str | None = None
    label: str | None = None

    def __post_init__(self) -> None:
        if self.figure in SCOPES:
            raise InputError(f"{self.figure} needs a figure: a requirement looks like {_EXAMPLES}")
        if self.figure not in NAMES:
            raise InputError(f"no figure {self.figure!r} to require; {suggestion(self.figure, NAMES)}")
        if self.scope not in (None, *SCOPES):
            raise InputError(
                f"a requirement cannot be about {self.scope!r}; {suggestion(self.scope, SCOPES)}"
            )
        if (self.label in (None, "")) if self.scope == "recall" else (self.label is not None):
            raise InputError(
                f"recall names a class, and nothing else does: write recall[CLASS].{self.figure}"
            )
        check_share(f"the least share for {self.figure}", self.least, zero=True, one=True)

    @classmethod
    def parse(cls, text: "str | Requirement") -> Self:
        """Read a requirement.

        >>> Requirement.parse("Recall[Bad].worst-case >= 85%")
        Requirement(figure='worst_case', least=0.85, scope='recall', label='Bad')
        """
        if isinstance(text, cls):
            return text
        match = _FORM.fullmatch(str(text).strip())
        if match is None:
            raise InputError(f"a requirement looks like {_EXAMPLES}, in quotes, not {text!r}")
        figure, scope = (
            name and re.sub("[ -]", "_", name.lower()) for name in match.group("figure", "scope")
        )
        least = float(Decimal(match["number"]) / (100 if match["percent"] else 1))
        return cls(figure, least, scope, match["label"] and match["label"].strip())

    def check(self, event: Event, has_groups: bool) -> None:
        """Refuse a question that it makes no sense for. This can be done before any row is examined."""
        if self.figure == "clean" and not event.is_labelled:
            raise InputError(
                f"cannot require {self}: without labels, every row is stable until it is perturbed"
            )
        if self.scope in ("recall", "balanced") and not event.has_classes:
            raise InputError(f"cannot require {self}: {NO_CLASSES}")
        if self.scope == "every_group" and not has_groups:
            raise InputError(f"cannot require {self}: it needs the group of each row, from groups= or --by")

    def check_class(self, classes: Sequence[Any]) -> Any:
        """The class that it names, if any, which must be one of `classes`."""
        try:
            return None if self.label is None else class_meant(self.label, classes)
        except InputError as error:
            raise InputError(f"cannot require {self}: {error}") from None

    def parts(
        self, record: Record, groups: pd.Series | None, which: Ints | slice = slice(None)
    ) -> dict[Any, Ints | slice]:
        """Where each class or group that it is about stands among some rows. It refuses an audit that cannot tell."""
        self.check(record.event, groups is not None)
        if self.figure not in names_in(record.driver):
            cause = _NO_CERTIFICATES if record.driver.measure.bounded else wording.NO_WORST_CASE
            raise InputError(f"cannot require {self}: {cause}")
        if self.scope is None:
            return {None: slice(None)}
        if self.scope == "every_group":
            assert groups is not None
            return {**members(groups.astype("category").iloc[which])}
        classes = class_rows(record, which)
        wanted = list(classes) if self.scope == "balanced" else [self.check_class(list(classes))]
        return {label: classes[label] for label in wanted}

    def finding(self, record: Record, groups: pd.Series | None) -> Finding:
        """What all of an audit's rows say."""
        return self.finding_in(self.parts(record, groups), record.outcomes, record, record.driver)

    def finding_in(
        self, places: dict[Any, Ints | slice], outcomes: Outcomes, record: Record, driver: Driver
    ) -> Finding:
        """What some outcomes say, given their `parts`.

        Every group is tested at the full level. They all pass only if the truly weakest does, so testing many
        needs no correction: this is an intersection-union test.
        """
        parts, settings = {name: outcomes.take(rows) for name, rows in places.items()}, record.settings
        if empty := [name for name, part in parts.items() if not len(part.correct)]:
            return Finding(Figure(math.nan, 0.0, 1.0, settings.confidence), empty[0], parts)
        found = {name: accuracy(self.figure, part, settings, driver) for name, part in parts.items()}
        if self.scope == "balanced":
            weakest = min(found, key=lambda name: (found[name].value, found[name].lower))
            return Finding(balanced(self.figure, list(parts.values()), settings, driver), weakest, parts)
        # A group that falls short on these rows matters more than one that is only small.
        weakest = min(found, key=lambda name: (min(found[name].value, self.least), found[name].lower))
        lower, upper = min(each.lower for each in found.values()), max(each.upper for each in found.values())
        return Finding(replace(found[weakest], lower=lower, upper=upper), weakest, parts)

    def shown_by(self, finding: Finding) -> bool:
        """Whether a finding on held-out rows shows it to hold."""
        return not math.isnan(finding.figure.value) and bool(finding.figure.lower >= self.least)

    def figure_of(self, audit: Audited, groups: Any = None) -> Figure:
        """The figure that it is about."""
        return self.finding(audit._record, groups_of(audit._record, groups)).figure

    def met_by(self, audit: Audited, groups: Any = None) -> bool:
        """Whether the audit shows it to hold, which one of the model's training rows never does."""
        record = audit._record
        return self.shown_by(self.finding(record, groups_of(record, groups))) and not trained_on(record)

    def title(self, event: Event, rho: float, subject: Any) -> str:
        """The requirement in plain words."""
        rows, state = "rows", wording.state(event)
        if self.scope == "recall":
            rows = f"the rows {'labelled' if event.is_labelled else 'that the model gives'} {subject!r}"
        elif self.scope == "every_group":
            rows = "the rows in every group"
        errors = f"at least {wording.level(1 - rho)} of random errors" if rho else "all random errors"
        claim = {
            "clean": f"are {state} without errors",
            "average": f"are {state} after a random error",
            "probabilistic": f"are {state} under {errors}",
            "worst_case": f"are proved {state} under every allowed error",
            "certified": f"are proved or certified {state} under every allowed error",
        }[self.figure]
        mean = ", on average over the classes" if self.scope == "balanced" else ""
        return f"At least {wording.level(self.least)} of {rows} {claim}{mean}"

    def __str__(self) -> str:
        scope = f"recall[{self.label}]" if self.scope == "recall" else self.scope
        return f"{f'{scope}.' if scope else ''}{self.figure}>={self.least:.10g}"
