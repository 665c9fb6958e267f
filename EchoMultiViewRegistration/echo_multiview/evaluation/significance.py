"""Whether methods differ. A *sample* is one method's values, by the name of the pair of clips."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ..core.grid import Floats

Samples = Sequence[Mapping[str, float]]


@dataclass(frozen=True)
class Test:
    text: str
    pairwise: Floats  # (methods, methods): corrected p-values


def unpaired(samples: Samples) -> Test | None:
    """As in Peressutti et al. ``None`` if the values cannot tell."""
    groups = [[*sample.values()] for sample in samples]
    if len(groups) < 2 or min(map(len, groups)) < 2 or not np.ptp(np.concatenate(groups)):
        return None
    import scikit_posthocs  # slow to import

    statistic, p = stats.kruskal(*groups)
    text = (
        f"Kruskal-Wallis: H({len(groups) - 1}) = {statistic:.1f}, p = {p:.2g}. "
        "Dunn's tests, with Bonferroni's correction:"
    )
    return Test(text, scikit_posthocs.posthoc_dunn(groups, p_adjust="bonferroni").to_numpy())


def paired(samples: Samples) -> Test | None:
    """The methods ran on the same clips, so a paired test sees differences that the spread among the clips hides."""
    if len(samples) < 2 or min(map(len, samples)) < 2:
        return None
    comparisons = math.comb(len(samples), 2)
    pairwise = np.ones((len(samples), len(samples)))
    for (row, first), (column, second) in itertools.combinations(enumerate(samples), 2):
        differences = [first[pair] - second[pair] for pair in first if pair in second and first[pair] != second[pair]]
        if differences:
            pairwise[row, column] = pairwise[column, row] = min(1, comparisons * stats.wilcoxon(differences).pvalue)
    text = "Paired: Wilcoxon's signed-rank tests over the clips that both methods ran on, with Bonferroni's correction:"
    return Test(text, pairwise)
