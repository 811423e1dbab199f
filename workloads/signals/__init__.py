"""Empirical mode decompositions, entropies and the features made from them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .decomposition import decompose as decompose
    from .decomposition import emd as emd
    from .decomposition import meemd as meemd
    from .entropy import lempel_ziv as lempel_ziv
    from .entropy import permutation_entropy as permutation_entropy
    from .entropy import sample_entropy as sample_entropy
    from .wavelets import wavelet_packets as wavelet_packets

_HOMES = {
    "decompose": "decomposition",
    "emd": "decomposition",
    "meemd": "decomposition",
    "lempel_ziv": "entropy",
    "permutation_entropy": "entropy",
    "sample_entropy": "entropy",
    "wavelet_packets": "wavelets",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Kept, so that a call through the package costs no look-up in the import system.
    globals()[name] = getattr(import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]
