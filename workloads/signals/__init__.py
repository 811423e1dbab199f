"""Empirical mode decompositions, entropies and the features made from them."""

from typing import TYPE_CHECKING

from hpo.lazy import getter

if TYPE_CHECKING:
    from .decomposition import decompose as decompose
    from .decomposition import emd as emd
    from .decomposition import meemd as meemd
    from .entropy import lempel_ziv as lempel_ziv
    from .entropy import permutation_entropy as permutation_entropy
    from .entropy import sample_entropy as sample_entropy
    from .wavelets import wavelet_packets as wavelet_packets

_MODULE_OF = {
    "decompose": "decomposition",
    "emd": "decomposition",
    "meemd": "decomposition",
    "lempel_ziv": "entropy",
    "permutation_entropy": "entropy",
    "sample_entropy": "entropy",
    "wavelet_packets": "wavelets",
}
__all__ = list(_MODULE_OF)
__getattr__ = getter(globals(), _MODULE_OF)
