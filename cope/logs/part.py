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
from cope.logs.order import Order, find_order
from cope.logs.proxies import read_proxies
from cope.logs.sheet import Sheet
from cope.logs.steps import Steps, read_steps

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
        chances = {name: numbers(sheet, name) for name in roles["posterior"] + roles["target"]}
        readings, categories = read_proxies(sheet, roles)
        readings = (
            [_reward_bands(steps.reward)] if layout.by_reward else [*map(order.sort, readings)]
        )
        group, one, uneven = self._groups(steps, order, chances, readings)

        tally = tally_groups(steps, group, one, order.edges, place)
        tally = self._with_probabilities(tally, sheet, chances, order.row(one))
        if readings:
            proxies = tuple(roles["proxy"] + roles["numeric_proxy"])
            labels = replace(tally.labels, proxies=proxies, readings=categories)
            tally = replace(tally, labels=labels, readings=np.stack([r[one] for r in readings], 1))
        if (draws := read_draws(sheet, roles["draw"], layout.draws)) is not None:
            tally = replace(tally, draws=order.sort(draws))
        if tally.is_confounded:
            tally = replace(tally, uses_next_state=layout.posterior_uses_next_state is not False)
        for heading in roles["posterior"] if layout.posterior_uses_next_state is None else ():
            if heading in uneven:
                differs = uneven[heading] & (steps.next_state != UNKNOWN)
                sheet.refuse(heading, order.unsort(differs), UNEVEN_POSTERIOR)
        firsts = np.zeros(0, np.intp) if order.edges is None else order.row(order.edges[:-1])
        return Part(tally, order.unsort(group.astype(np.min_scalar_type(len(one)))), firsts)

    def _groups(
        self, steps: Steps, order: Order, chances: dict[str, Array], readings: list[Array]
    ) -> tuple[Array, Array, dict[str, Array]]:
        """Each row's group, a row of each group, and where probabilities vary in a transition."""
        if self.is_continuous:
            return np.arange(len(steps.reward)), np.arange(len(steps.reward)), {}
        group, size = transition_groups(steps)
        one = representatives(group, size)
        differs = {name: varies(order.sort(values), group, one) for name, values in chances.items()}
        uneven = {name: rows for name, rows in differs.items() if rows.any()}
        coded = len(self.roles["proxy"])  # Categories come first, and are numbered already.
        columns = [np.nan_to_num(codes, nan=UNKNOWN).astype(np.intp) for codes in readings[:coded]]
        columns += [*readings[coded:], *(order.sort(chances[name]) for name in uneven)]
        if columns:
            group, size = refine(group, size, columns)
            one = representatives(group, size)
        return group, one, uneven

    def _with_probabilities(
        self, tally: Tally, sheet: Sheet, chances: dict[str, Array], rows: Array
    ) -> Tally:
        def table(role: str) -> Array:
            headings = self.roles[role]
            return distributions(sheet, headings, [chances[name] for name in headings], rows)

        if self.roles["posterior"]:
            labels = replace(tally.labels, confounders=self.names(sheet, "posterior"))
            tally = replace(tally, labels=labels, posterior=table("posterior"))
        if self.roles["target"]:
            labels = replace(tally.labels, targets=self.names(sheet, "target"))
            tally = replace(tally, labels=labels, target=table("target"))
        return tally

    def names(self, sheet: Sheet, role: str) -> tuple[Label, ...]:
        """The labels that end the headings of a role."""
        headings = self.roles[role]
        names = [tidy_label(suffix(heading, role)) for heading in headings]
        if len({loose_key(name) for name in names} - {None}) < len(names):
            raise InputError(f"{sheet.name}: the columns {listing(headings)} repeat a label.")
        return tuple(name for name in names if name is not None)
