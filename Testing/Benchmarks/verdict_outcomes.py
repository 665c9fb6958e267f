"""Registering every case of a draw, once. With VERDICT_OUTCOMES set to a folder, the outcomes are kept there."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from echo_multiview import register
from echo_multiview.core.evidence import Evidence
from shared_data import error


@dataclass(frozen=True)
class Outcome:
    kind: str
    lot: int
    method: str
    is_possible: bool
    is_right: bool
    tre: float | None
    reliable: bool
    reason: str
    uncertainty_mm: float
    evidence: Evidence


def outcomes(draw):
    """Processes that share the folder share the work."""
    folder, lots = os.environ.get("VERDICT_OUTCOMES"), draw.lots()
    if folder is None:
        return [each for number in range(len(lots)) for each in _run(draw, number)]
    paths = [Path(folder, f"{draw.seeds.start}-{number}.json") for number in range(len(lots))]
    for number, path in enumerate(paths):
        if not path.exists():
            path.touch()
            path.write_text(json.dumps([*map(asdict, _run(draw, number))]))
    return [each for path in paths for each in read_outcomes(path)]


def read_outcomes(path):
    records = json.loads(path.read_text())
    return [Outcome(**record | {"evidence": Evidence(**record["evidence"])}) for record in records]


def _run(draw, number):
    for case in draw.lots()[number](np.random.default_rng([draw.seeds.start, number])):
        result = register(case.fixed.clip, case.moving.clip, method=case.method, **case.landmarks)
        found = error(case.fixed, case.moving, result.moving_to_fixed) if case.is_possible else None
        yield Outcome(
            kind=case.kind,
            lot=number,
            method=case.method,
            is_possible=case.is_possible,
            is_right=found is not None and not found.failed,
            tre=found and found.tre,
            reliable=result.reliable,
            reason=result.reason,
            uncertainty_mm=result.uncertainty_mm,
            evidence=result.evidence,
        )
