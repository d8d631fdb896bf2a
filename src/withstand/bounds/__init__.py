"""Sample-size guarantees: what n training rows promise, and how many rows a promise takes.

RST is Raman, Subedi and Tewari; APU is Ashtiani, Pathak and Urner. See docs/bounds.md.

>>> guarantee = rerm(vc=31, rho=0.01)
>>> round(guarantee.excess(n=10_000, delta=0.05), 3), guarantee.rows_needed(excess=0.1, delta=0.05)
(0.315, 117250)
"""

from withstand.bounds import capacity
from withstand.bounds.covers import gamma_for_ratio, log_covering_number, log_volume_ratio
from withstand.bounds.guarantee import Guarantee
from withstand.bounds.relaxed import finite_maps, prerm, rerm, rho_for_rows, tolerant_rerm
from withstand.bounds.sandwich_lemma import sandwich
from withstand.bounds.tolerant import (
    block_size,
    boosting_rounds,
    compression,
    compression_scheme,
    perturb_and_smooth,
    rerm_and_smooth,
)
from withstand.bounds.uniform import finite_class, lipschitz_erm, rademacher, uniform_convergence
from withstand.statistics.planning import rows_for_width, width_for_rows

__all__ = [
    "Guarantee",
    "block_size",
    "boosting_rounds",
    "capacity",
    "compression",
    "compression_scheme",
    "finite_class",
    "finite_maps",
    "gamma_for_ratio",
    "lipschitz_erm",
    "log_covering_number",
    "log_volume_ratio",
    "perturb_and_smooth",
    "prerm",
    "rademacher",
    "rerm",
    "rerm_and_smooth",
    "rho_for_rows",
    "rows_for_width",
    "sandwich",
    "tolerant_rerm",
    "uniform_convergence",
    "width_for_rows",
]
