"""The papers' classifiers and feature selectors, as scikit-learn estimators."""

from typing import TYPE_CHECKING

from hpo.lazy import getter

if TYPE_CHECKING:
    from .boosting import BoostedTreesClassifier as BoostedTreesClassifier
    from .dbn import DBNClassifier as DBNClassifier
    from .elm import ELMClassifier as ELMClassifier
    from .elm import HKELMClassifier as HKELMClassifier
    from .selection import DSHAPSelector as DSHAPSelector
    from .selection import ExtraTreesSelector as ExtraTreesSelector
    from .selection import PermutationSelector as PermutationSelector
    from .selection import SHAPSelector as SHAPSelector

_MODULE_OF = {
    "BoostedTreesClassifier": "boosting",
    "DBNClassifier": "dbn",
    "ELMClassifier": "elm",
    "HKELMClassifier": "elm",
    "DSHAPSelector": "selection",
    "ExtraTreesSelector": "selection",
    "PermutationSelector": "selection",
    "SHAPSelector": "selection",
}
__all__ = list(_MODULE_OF)
__getattr__ = getter(globals(), _MODULE_OF)
