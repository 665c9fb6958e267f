"""Fitting the verdict's constants, on ``verdict_cases.FIT``. docs/verdict.md describes the steps."""

from dataclasses import fields, replace

import numpy as np
from measuring import needs_shared_data
from scipy.optimize import minimize
from verdict_cases import FIT, WRONG_SPACING
from verdict_outcomes import outcomes

from echo_multiview.registration.verdict.rule import RULE, Doubt, support_terms

_RIDGE = 0.002
_TAIL = 12  # the best-supported wrong cases
_MARGIN = 3.0  # in mean excesses of that tail
_ERROR_QUANTILE = 0.97


@needs_shared_data
def fit_verdict():
    rule = fitted([each for each in outcomes(FIT) if each.method == "auto" and "landmarks" not in each.kind])
    print("RULE = Rule(", *(f"    {each.name}={getattr(rule, each.name):.3g}," for each in fields(rule)), ")", sep="\n")


def fitted(cases):
    right = [each for each in cases if each.is_right]
    # A wrong spacing leaves the support high, and has a check of its own.
    wrong = [each for each in cases if not each.is_right and each.kind != WRONG_SPACING]
    rule = replace(RULE, **_weights(right, wrong))

    refused_anyway = {Doubt.TOO_LITTLE, Doubt.AMBIGUOUS, Doubt.LOOSE}
    risks = [each.evidence for each in wrong if not rule.doubts(each.evidence) & refused_anyway]
    supports = sorted(map(rule.support, risks))
    margin = _MARGIN * (np.mean(supports[-_TAIL:]) - supports[-_TAIL - 1])
    highest_with_mr = max(rule.support(each) for each in risks if each.is_echo_with_mr)
    rule = replace(rule, least_support=supports[-1] + margin, least_support_with_mr=highest_with_mr + margin)

    supported = [each for each in right if not rule.doubts(each.evidence) & {Doubt.UNSUPPORTED, Doubt.TOO_LITTLE}]
    # A copy shares its speckle with the original, which flatters the pose.
    ratios = [each.tre / each.evidence.standard_error_mm for each in supported if "re-posed" not in each.kind]
    return replace(rule, error_factor=np.quantile(ratios, _ERROR_QUANTILE))


def _weights(right, wrong):
    """By logistic regression, in units of the image agreement's weight."""
    terms = np.array([support_terms(each.evidence) for each in right + wrong])
    signs = np.repeat([1, -1], [len(right), len(wrong)])

    def cost(parameters):
        weights, offset = parameters[:-1], parameters[-1]
        return np.logaddexp(0, -signs * (terms @ weights + offset)).sum() + _RIDGE * weights @ weights

    agreement, lead, firmness, _ = minimize(cost, np.zeros(4)).x
    return {"lead_weight": lead / agreement, "firmness_weight": firmness / agreement}
