"""Scoring against a truth, and the papers' experiments. Their report needs the extra ``report``."""

from .scoring import Evaluator, KnownPose

__all__ = ["Evaluator", "KnownPose"]
