"""Other libraries' objects inside a model file, through skops, which builds only the types that it is told to."""

import io
import zipfile
from collections.abc import Iterable
from typing import Any

from withstand.errors import InputError, first_line, listing
from withstand.extras import MissingExtra, extras_named
from withstand.limits import MAX_MODEL_BYTES

# Beyond scikit-learn's estimators, which skops trusts by itself. All hold data, and call nothing on loading.
_TRUSTED = frozenset(
    {
        "catboost.core.CatBoost",
        "catboost.core.CatBoostClassifier",
        "catboost.core.CatBoostRegressor",
        "collections.OrderedDict",
        "lightgbm.basic.Booster",
        "lightgbm.sklearn.LGBMClassifier",
        "numpy.dtype",
        "sklearn.calibration._CalibratedClassifier",
        "sklearn.calibration._SigmoidCalibration",
        "sklearn.compose._column_transformer._RemainderColsList",
        "sklearn.compose._column_transformer.make_column_selector",
        "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
        "sklearn.metrics._dist_metrics.EuclideanDistance64",
        "sklearn.metrics._dist_metrics.ManhattanDistance64",
        "sklearn.neighbors._ball_tree.BallTree",
        "sklearn.neighbors._kd_tree.KDTree",
        "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
        "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
        "sklearn.tree._tree.Tree",
        "sklearn.utils._bunch.Bunch",
        "xgboost.core.Booster",
        "xgboost.sklearn.XGBClassifier",
        "xgboost.sklearn.XGBRFClassifier",
    }
)


class UnknownPart(Exception):
    """A file names something that is not to be built, or cannot be. The message says what."""


def dumps(value: Any) -> bytes:
    """The object's bytes. What `loads` would refuse is refused now, while the model still exists."""
    from skops import io as skops  # takes seconds, and withstand's own models never need it

    if hasattr(value, "best_estimator_"):
        raise InputError("a search cannot be saved, since its scorer is code: save its best_estimator_")
    try:
        data = skops.dumps(value)
    except Exception as error:
        raise InputError(f"this {type(value).__name__} cannot be saved: {first_line(error)}") from error
    if strangers := _strangers(data):
        raise refusal(strangers)
    return bytes(data)


def loads(data: bytes) -> Any:
    from skops import io as skops

    if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_MODEL_BYTES:
        raise UnknownPart(f"unpacked, it is over the limit of {MAX_MODEL_BYTES:,} bytes")
    if strangers := _strangers(data):
        raise UnknownPart(f"it holds {listing(strangers)}, which could run code")
    try:
        with extras_named("it"):
            return skops.loads(data, trusted=sorted(_TRUSTED))
    except MissingExtra as error:
        raise UnknownPart(error) from error
    except (ImportError, AttributeError) as error:
        raise UnknownPart(f"it needs a library, or a release of one, that is absent ({error})") from error


def refusal(names: Iterable[str]) -> InputError:
    return InputError(
        f"a model file holds no code, so it cannot hold {listing(names)}: save this model with joblib, "
        "and give the command line --allow-pickle"
    )


def _strangers(data: bytes) -> list[str]:
    from skops import io as skops

    return sorted(set(skops.get_untrusted_types(data=data)) - _TRUSTED)
