"""PreScore, Score and NormalizeScore: how much each plugin likes each feasible node."""

from math import inf, isinf, isnan, nan
from sys import float_info

import numpy as np

from scheduler.cluster.columns import Floats, extremes
from scheduler.cluster.view import Nodes
from scheduler.framework.plugin import Score
from scheduler.framework.profile import Profile
from scheduler.framework.statuses import SKIP, PluginError
from scheduler.framework.stopwatch import UNTIMED, Stopwatch
from scheduler.objects.pods import Pod

MAX_SCORE = 100.0

# By plugin, from 0 to 100 and before weights. A single number holds for all the nodes.
Scores = dict[str, Floats | float]


def share_of_best(raw: Floats) -> Floats | float:
    """Scores as a percentage of the highest."""
    best = raw.item(raw.argmax())
    return np.floor(raw * MAX_SCORE / best) if best else 0.0


def stretched(raw: Floats, lowest: float, highest: float) -> Floats:
    """Scores from 0 for the lowest to 100 for the highest."""
    scores: Floats = raw - lowest
    scores /= highest - lowest
    scores *= MAX_SCORE
    return np.floor(scores, scores)


def rescaled(raw: Floats) -> Floats:
    """Any floats, from 0 for the lowest to 100 for the highest. NaN is no value, and scores 0."""
    lowest, highest = extremes(raw)
    if has_gaps := isnan(lowest):
        lowest, highest = float(np.fmin.reduce(raw)), float(np.fmax.reduce(raw))
    if not lowest < highest:  # all alike; but a value is still better than none
        return np.where(raw > -inf, MAX_SCORE * has_gaps, 0.0)
    if isinf(highest - lowest):
        return rescaled(np.where(raw == -inf, nan, np.minimum(raw, float_info.max) / 2))
    scores = stretched(raw, lowest, highest)
    return np.fmax(scores, 0, out=scores) if has_gaps else scores


def score(profile: Profile, pod: Pod, nodes: Nodes, watch: Stopwatch = UNTIMED) -> Scores:
    skipped = set()
    for preparer in profile.pre_score:
        try:
            skips = preparer.pre_score(pod, nodes) is SKIP
        except Exception as error:
            raise watch.failed("PreScore", preparer.name, error) from error
        watch.plugin(preparer.name, "PreScore", "Skip" if skips else "Success", nodes=not skips)
        if skips:
            skipped.add(preparer.name)
    watch.point("PreScore")

    scores: Scores = {}
    size = len(nodes)
    for plugin in profile.score:
        if plugin.name in skipped:
            continue
        try:
            raw = plugin.score(pod, nodes)
            if raw is not None:
                scores[plugin.name] = raw if plugin.scaled else _normalized(plugin, pod, nodes, raw)
        except Exception as error:
            raise watch.failed("Score", plugin.name, error) from error
        watch.plugin(plugin.name, "Score", "Success", 0 if raw is None else size)
    watch.point("Score")
    return scores


def weighted_total(profile: Profile, scores: Scores, size: int) -> Floats:
    shared, varying = 0.0, []
    for name, values in scores.items():
        weight = float(profile.weights[name])
        if isinstance(values, np.ndarray):
            varying.append(values if weight == 1 else values * weight)
        else:
            shared += values * weight
    total = (varying.pop() if varying else np.zeros(size)) + shared
    for values in varying:
        total += values
    return total


def _normalized(plugin: Score, pod: Pod, nodes: Nodes, raw: Floats | float) -> Floats:
    values = raw if isinstance(raw, np.ndarray) else np.full(len(nodes), float(raw))
    if not hasattr(plugin, "normalize_score"):  # many times quicker than asking the protocol
        return rescaled(values)
    scores: Floats = np.floor(plugin.normalize_score(pod, values))
    if scores.shape != values.shape or not (scores.min() >= 0 and scores.max() <= MAX_SCORE):
        raise PluginError("each node needs a normalized score from 0 to 100")
    return scores
