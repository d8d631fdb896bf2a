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

    `audit` and `audit_chunks` make one, and printing it shows its figures. Everything but the attributes below is
    computed when asked for, from the same model and data, so leave those unchanged meanwhile.

    Attributes
    ----------
    clean : Figure
        The share of rows that are right as they are. Each figure has a `value`, a `lower` and an `upper` limit.
    average : Figure
        The accuracy under random errors: 1 less the mean error mass.
    probabilistic : Figure
        The share of rows whose error mass is at most `rho`.
    worst_case : Figure or None
        The share of rows that are proved right on their whole sets. It is None under Gaussian noise.
    certified : Figure or None
        For a smoothed model with a worst case, the share that is proved, or certified by a test at level `alpha`.
    model : ModelSummary
        Which model this is about, and how it was examined.
    perturbation : Perturbation
        As it was given.
    rho, confidence, alpha : float
        As they were given.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> audit = ws.audit(model, X, y, ws.Box(1.0))
    >>> print(audit.worst_case)
    0.500, exact (0.068 to 0.932 at 95% confidence)
    >>> audit.rows.verdict.tolist()
    ['proved', 'broken', 'broken', 'proved']
    """

    def auc(self) -> Areas:
        """The area under the ROC curve, for an audit with labels of two classes and a model with probabilities.

        An audit in chunks uses the random sample that it kept.

        Returns
        -------
        Areas
            A figure for `clean`, for `average` under random errors, and at least in the `worst_case`.
        """
        return Areas(self._record)

    def save(self, folder: str | PathLike[str], **contents: Any) -> Path:
        """Write report.html, report.json and rows.csv, all or none.

        Parameters
        ----------
        folder : str or path
            Where to write them. It is made if need be.
        **contents
            The keywords of `withstand.report.document.Report`, such as `requirements`, `baselines` and `groups`.

        Returns
        -------
        pathlib.Path
            The page's path.

        Examples
        --------
        >>> import withstand as ws
        >>> from sklearn.tree import DecisionTreeClassifier
        >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
        >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
        >>> ws.audit(model, X, y, ws.Box(1.0)).save("run", requirements=["clean>=0.9"], brief=True).name
        'report.html'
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

    A row's error mass is the chance that a random perturbation makes the model fail on it. A failure is a wrong
    label, unless `threshold`, `within` or a `y` of None says otherwise. The limits assume that the rows are
    independent, come from the population of interest, and played no part in making the model.

    Parameters
    ----------
    model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        A fitted model, as it is deployed. A function takes rows in the form of `X`, and returns their labels, or
        for `within` and `threshold` their numbers.
    X : array, DataFrame, sparse matrix, Tensor or DataLoader
        The rows. A DataLoader or Dataset that has labels gives them in place of a `y` of None.
    y : array or None
        Each row's label, or with `within` its true value. None holds each row to the model's own output on it.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    rho : float, default 0.01
        The error mass that a row may have and still count in `probabilistic`. It may be as small as 1e-12.
    confidence : float, default 0.95
        The chance that each pair of limits holds the population's value.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, optional
        Judge the decision "the second of two classes where its probability is at least this".
    within : float, optional
        Judge a number instead: a regressor's prediction, or that probability, must stay within this of `y`.
    draws : int, optional
        The most for one row: by default 10,000, or 100/rho if that is more. A row stops drawing once a test puts
        its error mass on one side of `rho`.
    alpha : float, default 0.001
        The level of each row's test, which the limits allow for.
    budget : float, default 1.0
        Multiplies the effort on a row's worst case before it is given up as unknown.
    first_row : int, default 0
        Where the rows start in a larger table, which gives them the draws that they would have there.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.

    Returns
    -------
    Audit
        The accuracies with their limits, each row's result, further analyses, and `save` for the report.

    Notes
    -----
    At a `rho` below 0.0001, an imported model's geometry settles nearly all of the draws in bulk, or bounds the
    mass. Rows that nothing can decide stay undecided, with a warning that says why, and with a `heuristic_estimate`
    in `rows` that passes no requirement.

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> X, y = [[-2.0], [-0.5], [0.5], [2.0]], ["low", "low", "high", "high"]
    >>> audit = ws.audit(model, X, y, ws.Box(1.0), rho=0.3)
    >>> audit.clean.value, round(audit.average.value, 3), audit.probabilistic.value, audit.worst_case.value
    (1.0, 0.875, 1.0, 0.5)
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
    """`audit` for consecutive chunks of one table, with the figures of the whole.

    About 70 bytes a row are kept. Of the inputs, only a random sample and the most fragile rows stay, so the result
    has no `counterexamples` or `safe_scale` for every row, and its `risk` may rest on that sample.

    Parameters
    ----------
    model : estimator, Pipeline, booster, ONNX model, PyTorch module or function
        A fitted model, as it is deployed. A function takes rows in the form of `X`, and returns their labels, or
        for `within` and `threshold` their numbers.
    chunks : iterable of (X, y) or (X, y, groups)
        The table, which is read once. `X` and `y` are as for `audit`, and `groups` has each row's group.
    perturbation : Perturbation
        How far each input may be off, in the units of `X`.
    rho : float, default 0.01
        The error mass that a row may have and still count in `probabilistic`. It may be as small as 1e-12.
    confidence : float, default 0.95
        The chance that each pair of limits holds the population's value.
    random_state : int, NumPy generator or None, default 0
        The seed. None takes a fresh one.
    n_jobs : int or None, default 1
        The number of threads, or −1 for all cores. Results do not depend on it.
    threshold : float, optional
        Judge the decision "the second of two classes where its probability is at least this".
    within : float, optional
        Judge a number instead: a regressor's prediction, or that probability, must stay within this of `y`.
    draws : int, optional
        The most for one row: by default 10,000, or 100/rho if that is more. A row stops drawing once a test puts
        its error mass on one side of `rho`.
    alpha : float, default 0.001
        The level of each row's test, which the limits allow for.
    budget : float, default 1.0
        Multiplies the effort on a row's worst case before it is given up as unknown.
    first_row : int, default 0
        Where the rows start in a larger table, which gives them the draws that they would have there.
    progress : callable, optional
        Is called with the number of rows just finished, which may be 0.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import withstand as ws
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> model = DecisionTreeClassifier().fit([[-1.0], [1.0]], ["low", "high"])  # splits at 0
    >>> chunks = [([[-2.0], [-0.5]], ["low", "low"]), ([[0.5], [2.0]], ["high", "high"])]
    >>> audit = ws.audit_chunks(model, chunks, ws.Box(1.0))
    >>> len(audit), audit.worst_case.value
    (4, 0.5)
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
