"""Label columns whose combinations would be thin stand apart, so that their effects add up."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import bdtrc, chdtrc, chdtri

from cope.core.arrays import Array, divide, renumber, sum_by
from cope.core.conventions import ALARM, HINT, SURELY_SEEN
from cope.core.transitions import BLANK, UNKNOWN, Label, Transitions
from cope.logs import limits
from cope.logs.actions import shares_strength
from cope.logs.few_values import MOST_STATES
from cope.logs.grouping import by_row
from cope.logs.labels import loose_key, vocabulary

FEW_LABELS = 8
"""Beside numbers, so many joint labels can each have slopes of their own."""

Column = tuple[Array, tuple[Label, ...]]
"""Each joint state's place among a column's labels, and those."""
Sign = tuple[Array, Array, float]
"""Of something centred that the state may sway: each one's total, that of the square, and the
excess kurtosis."""


def as_columns(transitions: Transitions, *, always: bool = False) -> Transitions:
    """The log with its label columns among its features, or as it is if it can stay exact."""
    labels = transitions.labels
    if not labels.state_columns or not (always or _is_thin(transitions)):
        return transitions
    columns = [_column(values) for values in zip(*labels.states, strict=True)]
    signs = _signs(transitions)
    numeric = [_is_number(transitions, column, signs) for column in columns]
    if not (
        always or transitions.features is not None or _adds_up(transitions, columns, numeric, signs)
    ):
        return transitions
    table = np.stack(
        [
            _numbers(levels)[code] if is_number else code.astype(float)
            for (code, levels), is_number in zip(columns, numeric, strict=True)
        ],
        axis=1,
    )
    kinds = list(zip(labels.state_columns, (own for _, own in columns), numeric, strict=True))
    labels = replace(
        labels,
        state_columns=(),
        states=((),),
        features=labels.state_columns + labels.features,
        levels={name: own for name, own, is_number in kinds if not is_number},
        whole=tuple(n for n, own, is_number in kinds if is_number and float not in map(type, own)),
        blanks=tuple(n for n, own, is_number in kinds if is_number and BLANK in own)
        + labels.blanks,
    )
    log = by_row(transitions)

    def beside(state: Array, numbers: Array | None) -> Array:
        return table[state] if numbers is None else np.hstack([table[state], numbers])

    entrants = log.entrants and replace(
        log.entrants,
        state=0 * log.entrants.state,
        features=beside(log.entrants.state, log.entrants.features),
    )
    return replace(
        log,
        labels=labels,
        state=0 * log.state,
        next_state=np.where(log.next_state == UNKNOWN, UNKNOWN, 0),
        features=beside(log.state, log.features),
        next_features=beside(log.next_state, log.next_features),
        entrants=entrants,
    )


def _is_thin(transitions: Transitions) -> bool:
    """Whether a tenth of the rows are in states that may well have missed an action by chance."""
    states, actions, _ = transitions.shape
    if transitions.features is not None:
        return states > FEW_LABELS or is_wide(transitions)
    visits = transitions.visits
    is_thin = visits[visits < 2 * SURELY_SEEN * actions].sum() > transitions.rows / 10
    is_small = states <= FEW_LABELS and not shares_strength(transitions.labels)
    return (is_thin and not is_small) or (transitions.draws is not None and states > MOST_STATES)


def nearly_numbers(transitions: Transitions) -> dict[str, list[Label]]:
    """Thin label columns that a few values keep from being numbers, with those values."""
    labels = transitions.labels
    columns = {name: set(own) for name, own in labels.levels.items()}
    if labels.state_columns and _is_thin(transitions):
        columns |= zip(
            labels.state_columns, map(set, zip(*labels.states, strict=True)), strict=True
        )
    found = {}
    for name, levels in columns.items():
        words = {own for own in levels - {BLANK} if isinstance(loose_key(own), str)}
        if words and len(levels - words) > max(FEW_LABELS, 3 * len(words)):
            found[name] = sorted(words, key=str)
    return found


def is_wide(transitions: Transitions) -> bool:
    """Whether a kernel over all of its columns would see none of them sharply."""
    labels = transitions.labels
    return bool(labels.levels or labels.blanks) or len(labels.features) > 6


def _column(values: Sequence[Label]) -> Column:
    levels = vocabulary(set(values))
    place = {level: code for code, level in enumerate(levels)}
    return np.fromiter(map(place.__getitem__, values), np.intp, len(values)), levels


def _numbers(levels: Sequence[Label]) -> Array:
    return np.array([np.nan if level == BLANK else level for level in levels], float)


def _signs(transitions: Transitions) -> list[Sign]:
    """Of the reward, the action, the ending, and the next state's mean reward."""
    log, count, found = transitions, transitions.count, []
    going = (log.next_state != UNKNOWN) & ~log.terminated & (log.next_state != log.state)
    reward = log.reward - log.mean_reward
    means = divide(np.bincount(log.state, count * reward, log.shape[0]), log.visits)
    # Rows that lead to one state share the noise of its mean, which so never averages out.
    shared = (
        count * going * (count @ (reward - means[log.state]) ** 2 + log.scatter.sum()) / log.rows
    )
    series = reward, log.action, log.terminated, going * means[log.next_state]
    for values, scatter in zip(series, (log.scatter, 0, 0, shared), strict=True):
        centred = values - count @ values / log.rows
        if (squares := count * centred**2 + scatter).any():
            totals, by_state = (
                sum_by(log.state, v, log.shape[0]) for v in (count * centred, squares)
            )
            found.append(
                (totals, by_state, np.sum(squares**2 / count) * log.rows / squares.sum() ** 2 - 3)
            )
    return found


def _is_number(transitions: Transitions, column: Column, signs: Sequence[Sign]) -> bool:
    """Whole numbers are codes if too many lie off the line between their neighbours."""
    code, levels = column
    if len(own := set(levels) - {BLANK}) < 3 or any(isinstance(level, str) for level in own):
        return False
    rows = np.bincount(code, transitions.visits)
    seen = (rows > 0) & ~np.isnan(_numbers(levels))
    if seen.sum() < 3:
        return False
    fewest = sliding_window_view(rows[seen], 3).min(axis=1)
    for totals, squares, kurtosis in signs:
        mean, square = (np.bincount(code, own)[seen] / rows[seen] for own in (totals, squares))
        variance = np.maximum(square - mean**2, squares.sum() / transitions.rows)
        bends = np.diff(mean, 2) ** 2 / np.convolve(variance / rows[seen], [1, 4, 1], "valid")
        bends = bends[fewest > kurtosis]  # The mean of a few rare events is far from normal.
        # Neighbouring bends share values, so a run of them is worth about half as many.
        odd = np.count_nonzero(bends > chdtri(1, HINT))
        are_many = odd and bdtrc((odd - 1) // 2, (len(bends) + 1) // 2, HINT) < ALARM
        # Their count assumes normal noise. Their sum does not, but one sharp step would sway it.
        if are_many and chdtrc(len(bends) / 2, bends.sum() / 2) < ALARM:
            return False
    return True


def _adds_up(
    transitions: Transitions,
    columns: Sequence[Column],
    numeric: Sequence[bool],
    signs: Sequence[Sign],
) -> bool:
    """Whether a log of labels alone gains by it. If most states repeat, they can say no.

    Products of numbers are learned later, so with those a table must also earn Akaike's price.
    """
    log, visits = transitions, transitions.visits
    size = sum(1 if own else len(c[1]) for c, own in zip(columns, numeric, strict=True))
    if size > limits.COLUMNS or _moves_surely(log):
        return False
    if len(columns) == 1:
        return numeric[0] or (size <= MOST_STATES and shares_strength(log.labels))
    if np.count_nonzero(visits == 1) > log.rows / 4 or log.draws is not None:
        return True
    freedom = np.count_nonzero(visits) - 1 - sum(len(levels) - 1 for _, levels in columns)
    for totals, squares, _ in signs if freedom > 0 else ():
        left = divide(totals, visits)
        for code, _ in list(columns) * 8:  # Backfitting.
            left = left - divide(np.bincount(code, visits * left), np.bincount(code, visits))[code]
        misfit = visits @ left**2 / squares.sum() * log.rows
        if chdtrc(freedom, misfit) < ALARM and not (any(numeric) and misfit < 2 * freedom):
            return False
    return bool(freedom > 0) or shares_strength(log.labels)


def _moves_surely(transitions: Transitions) -> bool:
    """Whether a pair's moves mostly repeat, as on a board. No smooth value would fit those."""
    log = transitions
    moved = (log.next_state != UNKNOWN) & (log.next_state != log.state)
    if 2 * log.count[moved].sum() < log.rows:
        return False
    keys = log.cell[moved], log.cell[moved] * log.shape[0] + log.next_state[moved]
    pairs, moves = (len(renumber(key, int(key.max()) + 1)[0]) for key in keys)
    repeats = log.count[moved].sum() - np.array([pairs, moves])
    return bool(repeats[1] > max(repeats[0] / 2, log.rows / 10))
