"""Training and certifying PyTorch networks. To audit one, pass it to `withstand.audit` like any other model."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("withstand.torch needs PyTorch: pip install 'withstand[torch]'", name="torch")

from withstand.torch.certification import certification_log
from withstand.torch.classifier import NetworkClassifier
from withstand.torch.curve import certified_accuracy, plot_certified_accuracy
from withstand.torch.training import CVaR, robust_loss

__all__ = [
    "CVaR",
    "NetworkClassifier",
    "certification_log",
    "certified_accuracy",
    "plot_certified_accuracy",
    "robust_loss",
]
