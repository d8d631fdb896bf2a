"""What is remembered of a library's class never hides a later change to it."""

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.linear_model._base import LinearClassifierMixin

from withstand.models.stock import alteration


@pytest.mark.parametrize("owner", [LogisticRegression, LinearClassifierMixin], ids=["the class", "its base"])
def test_a_class_that_is_patched_after_its_first_check_is_noticed(owner, monkeypatch):
    model = LogisticRegression()
    assert alteration([model], "sklearn") == ""
    with monkeypatch.context() as patch:
        patch.setattr(owner, "predict", lambda self, X: X[:, 0] > 0)
        assert "predict of the class LogisticRegression has been replaced" in alteration([model], "sklearn")
    assert alteration([model], "sklearn") == ""
