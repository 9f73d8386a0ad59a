"""Running statistics of a user and a target item. A residual is a rating less the item's quality."""

import numpy as np
from numba import njit

from raysys.arrays import Array
from raysys.features.histories import ITEM_PRIOR_EVENTS, USER_PRIOR_EVENTS, Histories, Tallies, count_below

SECOND = 1_000_000
LAST_EVENTS = (1, 3, 10, 30, 100)
LAST_SECONDS = (0, 60, 3600, 86_400, 30 * 86_400)
LAST_LOG_SHARES = (0.01, 0.1)
STEPS = 2**18

ITEM_STATISTICS = 5 + 2 * len(LAST_LOG_SHARES)
USER_STATISTICS = 10 + 3 * len(LAST_EVENTS) + 3 * len(LAST_SECONDS)
MATCH_STATISTICS = 9
FIELD_STATISTICS = 3
QUALITY, POPULARITY, BIAS = 0, 3, ITEM_STATISTICS
"""The columns of the item's quality, the log of one more than its events, and the user's bias."""


def statistics_width(item_fields: int) -> int:
    return ITEM_STATISTICS + USER_STATISTICS + MATCH_STATISTICS + FIELD_STATISTICS * item_fields


@njit(cache=True)
def item_statistics(out: Array, tallies: Tallies, item: int, horizon: int, train_end: int) -> None:
    """Quality and popularity. They stop where training ends, as they do in a deployed model."""
    if item + 1 >= len(tallies.start):
        return
    now, first = min(horizon, train_end), tallies.start[item]
    count = count_below(tallies.position, first, tallies.start[item + 1], now)
    if count == 0:
        return
    last = first + count - 1
    out[QUALITY] = tallies.totals[last, 0] / (count + ITEM_PRIOR_EVENTS)
    out[1] = tallies.totals[last, 1] / (count + 2)
    out[2] = tallies.totals[last, 2] / (count + 2)
    out[POPULARITY] = np.log1p(count)
    out[4] = np.log1p(10_000 * count / now)
    for index, share in enumerate(LAST_LOG_SHARES):
        old = count_below(tallies.position, first, last + 1, now - int(share * train_end))
        lately = tallies.totals[last, 0] - (tallies.totals[first + old - 1, 0] if old else 0.0)
        out[5 + 2 * index] = np.log1p(count - old)
        out[6 + 2 * index] = (lately - (count - old) * out[QUALITY]) / (count - old + ITEM_PRIOR_EVENTS)


@njit(cache=True)
def running_sums(histories: Histories, first: int, count: int) -> Array:
    """Row `n` sums the first `n` events: residual, label, quality, rating, and three of their products."""
    sums = np.zeros((count + 1, 7))
    for n in range(count):
        rating, quality = np.float64(histories.rating[first + n]), np.float64(histories.expected[first + n])
        label = np.float64(histories.label[first + n])
        terms = (
            rating - quality,
            label,
            quality,
            rating,
            rating * rating,
            quality * quality,
            rating * quality,
        )
        for column in range(7):
            sums[n + 1, column] = sums[n, column] + terms[column]
    return sums


@njit(cache=True)
def user_statistics(out: Array, sums: Array, times: Array, seen: int, time: int, prior: float) -> None:
    """The user's level, spread and agreement with others, overall and lately."""
    total, weight = sums[seen], seen + USER_PRIOR_EVENTS
    bias, liking = total[0] / weight, (total[1] + USER_PRIOR_EVENTS * prior) / weight
    quality, rating = total[2] / weight, total[3] / weight
    out[0], out[1], out[2], out[3] = bias, liking, quality, rating
    out[4] = np.sqrt(max((total[4] + USER_PRIOR_EVENTS) / weight - rating * rating, 0.0))
    out[5] = (total[6] - weight * rating * quality + 2) / (total[5] - weight * quality * quality + 2)
    out[6] = np.log1p(seen)
    if seen:
        out[7] = np.log1p(max(time - times[seen - 1], 0) / SECOND)
        out[8] = np.log1p(max(time - times[0], 0) / SECOND)
        out[9] = np.log1p(max(times[seen - 1] - times[max(seen - 10, 0)], 0) / SECOND)
    column = 10
    for events in LAST_EVENTS:
        for term in range(3):
            out[column + term] = _drift(sums, term, seen, min(events, seen))
        column += 3
    for seconds in LAST_SECONDS:
        count = seen - count_below(times, 0, seen, time - seconds * SECOND)
        for term in range(2):
            out[column + term] = _drift(sums, term, seen, count)
        out[column + 2] = np.log1p(count)
        column += 3


@njit(cache=True)
def _drift(sums: Array, term: int, seen: int, count: int) -> float:
    """How the last `count` events differ from all of them.

    It is 0 for a window that holds them all. Against a shrunk mean it would then repeat the user's level,
    and a network would misread it once histories outgrow the window.
    """
    total = sums[seen, term]
    return float((total - sums[seen - count, term] - count * total / max(seen, 1)) / (count + 1))


@njit(cache=True)
def _steps(term: np.float32) -> np.int32:
    """Whole numbers add up alike in any order, so their sums are vectorised and still repeat exactly."""
    return np.int32(term * np.float32(STEPS))


@njit(cache=True, error_model="numpy")
def match_statistics(
    out: Array, histories: Histories, first: int, similarity: Array, item: int, quality: float, bias: float
) -> None:
    """How the user took items of similar text, items of similar quality, and this very item."""
    seen = len(similarity)
    items, ratings = histories.item[first : first + seen], histories.rating[first : first + seen]
    labels, expected = histories.label[first : first + seen], histories.expected[first : first + seen]
    zero, one = np.float32(0), np.float32(1)
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = np.int64(0)
    for n in range(seen):
        surprise = ratings[n] - expected[n] - np.float32(bias)
        square = max(similarity[n], zero) * max(similarity[n], zero)
        sixth = square * square * square
        distance = (expected[n] - np.float32(quality)) * np.float32(4)
        nearness = one / (one + distance * distance * distance * distance)
        same = one if items[n] == item else zero
        s0, s1 = s0 + _steps(square), s1 + _steps(square * surprise)
        s2, s3 = s2 + _steps(sixth), s3 + _steps(sixth * surprise)
        s4, s5 = s4 + _steps(nearness), s5 + _steps(nearness * surprise)
        s6 += _steps(nearness * (np.float32(labels[n]) - np.float32(0.5)))
        s7, s8 = s7 + _steps(same), s8 + _steps(same * surprise)
    wide, wide_sum, close, close_sum = s0 / STEPS, s1 / STEPS, s2 / STEPS, s3 / STEPS
    alike, alike_sum, alike_labels = s4 / STEPS, s5 / STEPS, s6 / STEPS
    repeats, repeat_sum = s7 / STEPS, s8 / STEPS
    out[0], out[1] = wide / (seen + 1), wide_sum / (wide + 1)
    out[2], out[3] = np.log1p(10 * close), close_sum / (close + 0.1)
    out[4], out[5], out[6] = alike / (seen + 1), alike_sum / (alike + 4), alike_labels / (alike + 2)
    out[7], out[8] = np.log1p(repeats), repeat_sum / (repeats + 1)


@njit(cache=True)
def field_statistics(out: Array, tokens: Array, fields: Array, taste: Array, seen: int, bias: float) -> None:
    """Affinity for the target's values of each field, such as its genres.

    `taste` holds each token's count and summed residual over the visible history.
    """
    for slot, token in enumerate(tokens):
        if token:
            count, column = taste[token, 0], FIELD_STATISTICS * fields[slot]
            affinity = (taste[token, 1] - count * bias) / (count + USER_PRIOR_EVENTS)
            out[column] += affinity
            out[column + 1] = max(out[column + 1], count / (seen + 1))
            if abs(affinity) > abs(out[column + 2]):
                out[column + 2] = affinity
