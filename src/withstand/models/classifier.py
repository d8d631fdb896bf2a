"""The base of withstand's own classifiers."""

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags


class TableClassifier(ClassifierMixin, BaseEstimator):
    """Tells scikit-learn that it takes tables as they come: with text, with missing values, or sparse."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags
