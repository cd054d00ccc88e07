"""A log's rows as numbered transitions: states, next states, ends of episodes, and rewards."""

from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.transitions import UNKNOWN, Label, Labels
from cope.errors import InputError
from cope.logs import limits
from cope.logs.features import read_features
from cope.logs.labels import check_limit, encode, join
from cope.logs.layout import Layout, Roles
from cope.logs.numbers import flags, has_blank, numbers
from cope.logs.order import Order
from cope.logs.sheet import Sheet


@dataclass(frozen=True, eq=False)
class Steps:
    """One entry per row, in sorted order."""

    labels: Labels
    state: Array
    action: Array
    next_state: Array
    terminated: Array
    reward: Array
    openings: Array
    """The rows that open an episode."""
    features: Array | None = None
    next_features: Array | None = None


def read_steps(
    sheet: Sheet, roles: Roles, order: Order, layout: Layout, implied_ends: str | None, total: int
) -> Steps:
    """Encode the rows, and check them against each other. The whole log has `total` rows."""
    (action,), actions = encode(sheet, roles["action"], limits.ACTIONS, "actions")
    _refuse_blank(sheet, roles["action"][0], action, "an action")
    terminated = _terminations(sheet, roles, order, layout, implied_ends, total)
    linked = np.zeros(len(action), bool)
    openings = np.zeros(0, np.intp)
    if order.stepped and order.edges is not None:
        linked = ~terminated
        linked[order.edges[1:] - 1] = False
        openings = np.concatenate([[0], np.flatnonzero(~linked[:-1]) + 1])
    state, next_state, states = _states(sheet, roles, order, linked)
    if layout.outcome == "final":
        reward = _final_outcomes(sheet, roles["reward"][0], order, openings)
    else:
        reward = order.sort(numbers(sheet, roles["reward"][0]))
        if layout.outcome is None and terminated.any() and _describes_trajectories(reward, order):
            raise InputError(
                f"{sheet.name}, column {roles['reward'][0]!r}: it is the same on every row of each "
                "trajectory. Pass --outcome final if that is one outcome per trajectory, or "
                "--outcome step if every row earns it (outcome= in Python)."
            )
    if max(-reward.min(), reward.max()) > limits.REWARD:
        problem = f"the reward {{}} is past the limit of ±{limits.REWARD:g}. Correct or rescale it."
        sheet.refuse(roles["reward"][0], order.unsort(np.abs(reward) > limits.REWARD), problem)
    features: tuple[Array, ...] = ()
    if roles["feature"]:
        features = read_features(sheet, roles, order, linked)
        next_state = np.where(np.isnan(features[1]).any(axis=1), UNKNOWN, next_state)
    labels = Labels(tuple(roles["state"]), states, actions, features=tuple(roles["feature"]))
    action = order.sort(action)
    return Steps(labels, state, action, next_state, terminated, reward, openings, *features)


def _describes_trajectories(values: Array, order: Order) -> bool:
    """Whether a column differs between many longer trajectories, but never within one."""
    if order.edges is None:
        return False
    longer = order.edges[:-1][np.diff(order.edges) > 1]
    if len(longer) < 20 or (values[longer] != values[longer + 1]).any():
        return False
    changes = np.flatnonzero(values[1:] != values[:-1]) + 1
    return len(np.unique(values[longer])) > 1 and bool(np.isin(changes, order.edges).all())


def _refuse_blank(sheet: Sheet, heading: str, codes: Array, what: str) -> None:
    if codes.min() == UNKNOWN:
        sheet.refuse(
            heading,
            codes == UNKNOWN,
            f"every row needs {what}, but this one is blank or NA. "
            "If that is a value of its own, give it a name such as 'unknown'.",
        )


def _terminations(
    sheet: Sheet, roles: Roles, order: Order, layout: Layout, implied_ends: str | None, total: int
) -> Array:
    terminated = np.zeros(sheet.table.num_rows, bool)
    ends = "terminal" if layout.outcome == "final" else layout.ends
    if roles["terminated"]:
        terminated = np.array(order.sort(flags(sheet, roles["terminated"][0])))
        if _describes_trajectories(terminated, order):
            raise InputError(
                f"{sheet.name}, column {roles['terminated'][0]!r}: it is the same on every row of "
                "each trajectory, so each such row would be an episode of its own. Mark only the "
                "row at which an episode ends, or leave the column out and pass --ends terminal."
            )
    else:
        ends = ends or implied_ends
        several = order.edges is not None and order.edges[1] < total
        following = roles["next_state"] + roles["next_feature"]
        if ends is None and several and (not following or has_blank(sheet.table[following[0]])):
            raise InputError(
                f"{sheet.name} does not say whether its trajectories ended or were cut off, and "
                "the answer depends on it. Pass --ends terminal if each one ran to its end (a "
                "discharge, a finished course), or --ends cut if recording merely stopped. "
                "In Python, pass ends='terminal' or ends='cut'. A 'terminated' column also works."
            )
    if ends == "terminal":
        if not order.stepped or order.edges is None:
            raise InputError(f"{sheet.name} needs trajectory and step columns to find episodes.")
        terminated[order.edges[1:] - 1] = True
    return terminated


def _states(
    sheet: Sheet, roles: Roles, order: Order, linked: Array
) -> tuple[Array, Array, tuple[tuple[Label, ...], ...]]:
    """Number the joint labels of the state columns."""
    if not roles["state"]:
        return np.zeros(len(linked), np.intp), np.zeros(len(linked), np.intp), ((),)
    here, there, vocabularies = [], [], []
    for place, heading in enumerate(roles["state"]):
        headings = [heading, *roles["next_state"][place : place + 1]]
        codes, vocabulary = encode(sheet, headings, limits.STATES, "states")
        _refuse_blank(sheet, heading, codes[0], "a state")
        here.append(order.sort(codes[0]))
        stated = order.sort(codes[1]) if roles["next_state"] else None
        there.append(_following(sheet, headings[-1], order, linked, here[-1], stated))
        vocabularies.append(vocabulary)
    if len(here) == 1:
        return here[0], there[0], tuple(zip(vocabularies[0]))
    known = np.all([column != UNKNOWN for column in there], axis=0)
    stacked = [np.concatenate([now, then[known]]) for now, then in zip(here, there, strict=True)]
    joint, count = join(stacked, [len(vocabulary) for vocabulary in vocabularies])
    check_limit(count, limits.STATES, "states", sheet.name)
    next_state = np.full(len(known), UNKNOWN)
    next_state[known] = joint[len(known) :]
    one = representatives(joint, count)
    names = ([v[code] for code in c[one]] for c, v in zip(stacked, vocabularies, strict=True))
    return joint[: len(known)], next_state, tuple(zip(*names, strict=True))


def _following(
    sheet: Sheet, heading: str, order: Order, linked: Array, now: Array, stated: Array | None
) -> Array:
    """One state column's next values: as stated, or else from the following row."""
    if stated is not None and not (linked[:-1] & (stated[:-1] != now[1:])).any():
        return stated
    following = np.where(linked, np.roll(now, -1), UNKNOWN)
    if stated is None:
        return following
    wrong = linked & (stated != UNKNOWN) & (stated != following)
    if wrong.any():
        position = int(np.argmax(wrong))
        row, after = order.row(position + np.arange(2)).tolist()
        raise sheet.error(
            heading,
            row,
            f"the next state {sheet.table[heading][row].as_py()!r} contradicts the state of the "
            f"trajectory's following row ({sheet.where(after)}). A row may be missing between.",
        )
    return np.where(linked, following, stated)


def _final_outcomes(sheet: Sheet, heading: str, order: Order, openings: Array) -> Array:
    """Rewards that are zero until an episode's last row, which earns its one outcome."""
    values = order.sort(numbers(sheet, heading, blanks=True))
    lengths = np.diff(openings, append=len(values))
    outcome = np.repeat(np.fmax.reduceat(values, openings), lengths)
    missing, differs = order.unsort(np.isnan(outcome)), order.unsort(values < outcome)
    sheet.refuse(heading, missing, "this trajectory has no outcome on any of its rows.")
    sheet.refuse(
        heading,
        differs,
        "the outcome {} differs from another in the same trajectory. If one label covers several "
        "stays, name their column too, as in --column trajectory=Patient,Admission. If earlier "
        "rows are zero only to say 'not yet', pass --ends terminal in place of --outcome final.",
    )
    reward = np.zeros(len(values))
    reward[openings + lengths - 1] = outcome[openings]
    return reward
