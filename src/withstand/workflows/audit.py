"""The audit, of rows in memory or of a table that is read a chunk at a time."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

from withstand.audits.auc import Areas
from withstand.audits.chunks import examine_chunks
from withstand.audits.outcomes import Settings
from withstand.audits.overlap import Overlap
from withstand.audits.record import Record
from withstand.audits.result import AuditResult
from withstand.engine.problem import Problem, Progress
from withstand.errors import check_count
from withstand.perturbations.base import Perturbation
from withstand.randomness import seed_from


class Audit(AuditResult):
    """A model's accuracy from the average case to the worst, with limits for the population.

    `clean`, `average`, `probabilistic` and `worst_case` each have a `value`, a `lower` and an `upper` limit.
    `worst_case` is None under Gaussian noise. `certified` is None unless the model is smoothed: it also counts the
    rows that a test certifies at level `alpha`. Everything else is computed when asked for, from the same model
    and data, so leave those unchanged meanwhile.
    """

    def auc(self) -> Areas:
        """The area under the ROC curve: `clean`, `average` under random errors, and at least in the `worst_case`.

        In the worst case, each row of the second class gets its lowest probability, and each other its highest. An
        audit in chunks uses the random sample that it kept.
        """
        return Areas(self._record)

    def save(self, folder: str | PathLike[str], **contents: Any) -> Path:
        """Write report.html, report.json and rows.csv, and return the page's path.

        `contents` are the keywords of `withstand.report.document.Report`, such as `requirements` and `baselines`.
        """
        from withstand.report.document import Report  # which an audit that is not saved need not load

        return Report(self, **contents).write(folder)


def audit(
    model: Any,
    X: Any,
    y: Any,
    perturbation: Perturbation,
    rho: float = 0.01,
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = 1,
    *,
    threshold: float | None = None,
    within: float | None = None,
    draws: int | None = None,
    alpha: float = 0.001,
    budget: float = 1.0,
    first_row: int = 0,
    progress: Progress = None,
) -> Audit:
    """How often `model` stays right under a perturbation: clean, on average, at `rho`, and in the worst case.

    Each figure's limits hold the population's value with probability `confidence`, provided that the rows are
    independent, come from that population, and played no part in making the model.

    A failure is a wrong label, unless one of these says otherwise:

    - `threshold`: the model decides for the second of two classes where its probability is at least this.
    - `within`: a regressor's prediction, or that probability, must stay within this of `y`.
    - `y=None`: there are no labels, and the decision must stay as it is on the row itself. With `within`, the number
      must stay within that of its own value.

    A row that must be sampled draws until a test at level `alpha` puts its error mass on one side of `rho`, or
    until it has had `draws` draws: by default 10,000, or 100/rho if that is more. `budget` is as in `verify`,
    and `first_row` and `progress` as in `error_mass`.

    `rho` may be as small as 1e-12. Below 0.0001, an imported model's geometry settles nearly all of those draws in
    bulk, or bounds the mass. Rows that nothing can decide stay undecided, with a warning that says why, and with a
    `heuristic_estimate` in `rows` that passes no requirement.
    """
    settings = Settings.of(rho, confidence, draws, alpha, budget)
    problem = Problem.of(
        model,
        X,
        y,
        perturbation,
        random_state,
        n_jobs,
        first_row,
        threshold=threshold,
        within=within,
        alpha=settings.alpha,
    )
    return Audit(Record.of(problem, settings, progress, Overlap.of(model).add(X).warnings()), perturbation)


def audit_chunks(
    model: Any,
    chunks: Iterable[tuple[Any, ...]],
    perturbation: Perturbation,
    rho: float = 0.01,
    confidence: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = 1,
    *,
    threshold: float | None = None,
    within: float | None = None,
    draws: int | None = None,
    alpha: float = 0.001,
    budget: float = 1.0,
    first_row: int = 0,
    progress: Progress = None,
) -> Audit:
    """`audit` for consecutive chunks (X, y) or (X, y, groups) of one table, with the figures of the whole.

    About 70 bytes a row are kept. Of the inputs, only a random sample and the most fragile rows stay, so the
    result has no `counterexamples` or `safe_scale` for every row, and its `risk` may rest on that sample.
    """
    settings, seed = Settings.of(rho, confidence, draws, alpha, budget), seed_from(random_state)
    first_row = check_count("first_row", first_row, least=0)
    return Audit(
        examine_chunks(
            model,
            chunks,
            perturbation,
            settings,
            seed,
            n_jobs,
            first_row,
            progress,
            threshold=threshold,
            within=within,
        ),
        perturbation,
    )
