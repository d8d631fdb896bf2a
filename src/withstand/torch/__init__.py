"""Training and certifying PyTorch networks. To audit one, pass it to `withstand.audit` like any other model."""

from withstand.extras import extras_named

with extras_named("withstand.torch"):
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
