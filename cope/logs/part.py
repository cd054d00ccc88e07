"""Tally one table of whole trajectories: all of a small log, or a part of a large one."""

from dataclasses import dataclass, replace

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.tally import UNKNOWN, Label, Tally
from cope.errors import InputError, listing
from cope.logs.features import read_draws
from cope.logs.grouping import Place, refine, tally_groups, transition_groups, varies
from cope.logs.labels import loose_key, tidy_label
from cope.logs.layout import Layout, Roles, suffix
from cope.logs.numbers import distributions, numbers
from cope.logs.order import find_order
from cope.logs.proxies import read_proxies
from cope.logs.sheet import Sheet
from cope.logs.steps import read_steps

UNEVEN_POSTERIOR = (
    "the posterior differs between rows with the same state, action and next state, so it used "
    "something else too. Say whether it was also conditioned on the next state: pass "
    "--posterior-uses-next-state yes or no (posterior_uses_next_state=True or False in Python)."
)


EXACT_REWARDS = 1 << 17


def _reward_bands(reward: Array) -> Array:
    """The rewards; on a long log, rounded to a power of two near a 32nd of their deviation."""
    if len(reward) <= EXACT_REWARDS or not reward.std():
        return reward
    width = 2 ** np.floor(np.log2(reward.std() / 32))
    return np.asarray(np.round(reward / width) * width)


@dataclass(frozen=True, eq=False)
class Part:
    tally: Tally
    group: Array
    """The group of each row, in the table's order."""
    firsts: Array
    """The table's row that opens each trajectory."""


@dataclass(frozen=True)
class Reading:
    """How every part of one log is read."""

    roles: Roles
    layout: Layout
    implied_ends: str | None

    @property
    def is_continuous(self) -> bool:
        return bool(self.roles["feature"] or self.roles["draw"]) or self.layout.draws is not None

    def part(self, sheet: Sheet, place: Place) -> Part:
        roles, layout = self.roles, self.layout
        order = find_order(sheet, roles, layout.dates)
        steps = read_steps(sheet, roles, order, layout, self.implied_ends, place.total)
        draws = read_draws(sheet, roles["draw"], layout.draws)
        rows = len(steps.reward)
        group, size = (np.arange(rows), rows) if self.is_continuous else transition_groups(steps)
        values = {name: numbers(sheet, name) for name in roles["posterior"] + roles["target"]}

        one, uneven, unexplained = representatives(group, size), [], {}
        for heading, column in values.items():
            column = order.sort(column)
            differs = varies(column, group, one)
            if differs.any():
                uneven.append(column)
                if heading in roles["posterior"] and layout.posterior_uses_next_state is None:
                    unexplained[heading] = order.unsort(differs & (steps.next_state != UNKNOWN))
        readings, categories = read_proxies(sheet, roles)
        readings = [order.sort(column) for column in readings]
        if not self.is_continuous:
            uneven += [
                column if levels is None else np.nan_to_num(column, nan=UNKNOWN).astype(np.intp)
                for column, levels in zip(readings, categories, strict=True)
            ]
            uneven += [_reward_bands(steps.reward)] if layout.by_reward else []
        if uneven:
            group, size = refine(group, size, uneven)
            one = representatives(group, size)
        tally = tally_groups(steps, group, one, order.edges, place)

        def probabilities(role: str) -> Array:
            columns = [values[heading] for heading in roles[role]]
            return distributions(sheet, roles[role], columns, order.row(one))

        if readings:
            proxies = tuple(roles["proxy"] + roles["numeric_proxy"])
            labels = replace(tally.labels, proxies=proxies, readings=categories)
            tally = replace(tally, labels=labels, readings=np.stack([r[one] for r in readings], 1))
        if layout.by_reward:
            tally = replace(tally, readings=_reward_bands(steps.reward)[one, None])
        if draws is not None:
            tally = replace(tally, draws=order.sort(draws))
        if roles["posterior"]:
            tally = replace(
                tally,
                labels=replace(tally.labels, confounders=self.names(sheet, "posterior")),
                posterior=probabilities("posterior"),
            )
        if tally.is_confounded:
            tally = replace(tally, uses_next_state=layout.posterior_uses_next_state is not False)
        for heading, differs in unexplained.items():
            sheet.refuse(heading, differs, UNEVEN_POSTERIOR)
        if roles["target"]:
            labels = replace(tally.labels, targets=self.names(sheet, "target"))
            tally = replace(tally, labels=labels, target=probabilities("target"))
        firsts = np.zeros(0, np.intp) if order.edges is None else order.row(order.edges[:-1])
        return Part(tally, order.unsort(group.astype(np.min_scalar_type(size))), firsts)

    def names(self, sheet: Sheet, role: str) -> tuple[Label, ...]:
        """The labels that end the headings of a role."""
        headings = self.roles[role]
        names = [tidy_label(suffix(heading, role)) for heading in headings]
        if len({loose_key(name) for name in names} - {None}) < len(names):
            raise InputError(f"{sheet.name}: the columns {listing(headings)} repeat a label.")
        return tuple(name for name in names if name is not None)
