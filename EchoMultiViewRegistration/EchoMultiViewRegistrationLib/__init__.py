"""The Slicer side: logic over MRML nodes here, which imports without Qt or torch, and the panel in ``ui``."""

from .logic import RegistrationLogic
from .views import ViewInput

__all__ = ["RegistrationLogic", "ViewInput"]
