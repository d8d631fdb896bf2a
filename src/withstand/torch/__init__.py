"""Training and certifying PyTorch networks. To audit one, pass it to `withstand.audit` like any other model."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError("withstand.torch needs PyTorch: pip install 'withstand[torch]'", name="torch")

from withstand.torch.training import CVaR, robust_loss

__all__ = ["CVaR", "robust_loss"]
