"""Read one table of whole trajectories: all of a small log, or a part of a large one."""

from dataclasses import dataclass, replace

import numpy as np

from cope.core.arrays import Array, representatives
from cope.core.criteria import Criterion
from cope.core.transitions import UNKNOWN, Label, Transitions
from cope.errors import InputError, listing
from cope.logs.endings import EndingReader
from cope.logs.features import read_draws
from cope.logs.grouping import grouped, refine, transition_groups, varies
from cope.logs.labels import loose_key, tidy_label
from cope.logs.layout import FLAGS, Layout, Roles, find_heading, suffix
from cope.logs.numbers import distributions, numbers
from cope.logs.order import Order, find_order
from cope.logs.proxies import read_proxies
from cope.logs.sheet import Sheet
from cope.logs.steps import Steps, read_steps
from cope.logs.subgroups import Subgroups, read_subgroups
from cope.logs.weights import read_propensity

UNEVEN_POSTERIOR = (
    "the posterior differs between rows with the same state, action and next state, so it used "
    "something else too. Say whether it was also conditioned on the next state: pass "
    "--posterior-uses-next-state yes or no (posterior_uses_next_state=True or False in Python)."
)


@dataclass(frozen=True, eq=False)
class Part:
    transitions: Transitions
    rows: Array | None
    """The table's row at each place of the timeline. None if that is all of them, in order."""
    size: int
    """The number of the table's rows."""
    subgroups: Subgroups | None = None

    @property
    def firsts(self) -> Array:
        """The table's row that opens each trajectory."""
        edges = self.transitions.ordered.edges
        places = np.zeros(0, np.intp) if edges is None else edges[:-1]
        return places if self.rows is None else self.rows.take(places)


@dataclass(frozen=True)
class Reader:
    """How every part of one log is read."""

    roles: Roles
    layout: Layout
    criterion: Criterion | None
    """The one that the user named, which says what a last row means."""

    @property
    def is_continuous(self) -> bool:
        return bool(self.roles["feature"] or self.roles["draw"]) or self.layout.draws is not None

    @property
    def allows_parts(self) -> bool:
        return not self.is_continuous and self.layout.by is None

    def part(self, sheet: Sheet, total: int) -> Part:
        """Read a table that is part of a log of `total` rows."""
        roles, layout = self.roles, self.layout
        order, size = find_order(sheet, roles, layout.dates), sheet.table.num_rows
        steps = read_steps(EndingReader(sheet, roles, order, layout, self.criterion, total))
        subgroups = None if layout.by is None else self._subgroups(sheet, order, steps)
        order, unused = steps.order, steps.order.left_out(size)
        chances = {
            h: numbers(sheet, h, blanks=unused) for h in roles["posterior"] + roles["target"]
        }
        readings, categories = read_proxies(sheet, roles)
        readings = [*map(order.sort, readings)]
        propensity = read_propensity(sheet, roles, order)
        weights = [own for own in (propensity, steps.sample_weight) if own is not None]
        group, one, uneven = self._groups(steps, order, chances, readings + weights)

        transitions = grouped(steps, group, one)
        if propensity is not None:
            transitions = replace(transitions, propensity=propensity[one])
        transitions = self._with_probabilities(transitions, sheet, chances, order.row(one))
        if readings:
            proxies = tuple(roles["proxy"] + roles["numeric_proxy"])
            labels = replace(transitions.labels, proxies=proxies, readings=categories)
            transitions = replace(
                transitions, labels=labels, readings=np.stack([r[one] for r in readings], 1)
            )
        if (draws := read_draws(sheet, roles["draw"], layout.draws, order)) is not None:
            transitions = replace(transitions, draws=draws)
        if transitions.is_confounded:
            transitions = replace(
                transitions, uses_next_state=layout.posterior_uses_next_state is not False
            )
        for heading in roles["posterior"] if layout.posterior_uses_next_state is None else ():
            if heading in uneven:
                differs = uneven[heading] & (steps.next_state != UNKNOWN)
                sheet.refuse(heading, order.unsort(differs, size), UNEVEN_POSTERIOR)
        return Part(transitions, order.rows, size, subgroups)

    def _subgroups(self, sheet: Sheet, order: Order, steps: Steps) -> Subgroups:
        if order.edges is None and not steps.terminated.all():
            raise InputError(f"{sheet.name} needs a trajectory column to have subgroups.")
        heading = find_heading(sheet, str(self.layout.by))
        for role in ("action", "reward", "event", "next_state", "next_feature", *FLAGS):
            if heading in self.roles[role]:
                raise InputError(
                    f"The column {heading!r} cannot define subgroups, as it is not known before "
                    "the first decision."
                )
        return read_subgroups(sheet, heading, order, steps)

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
        self, transitions: Transitions, sheet: Sheet, chances: dict[str, Array], rows: Array
    ) -> Transitions:
        def table(role: str) -> Array:
            headings = self.roles[role]
            return distributions(sheet, headings, [chances[name] for name in headings], rows)

        if self.roles["posterior"]:
            labels = replace(transitions.labels, confounders=self.names(sheet, "posterior"))
            transitions = replace(transitions, labels=labels, posterior=table("posterior"))
        if self.roles["target"]:
            labels = replace(transitions.labels, targets=self.names(sheet, "target"))
            transitions = replace(transitions, labels=labels, target=table("target"))
        return transitions

    def names(self, sheet: Sheet, role: str) -> tuple[Label, ...]:
        """The labels that end the headings of a role."""
        headings = self.roles[role]
        names = [tidy_label(suffix(heading, role)) for heading in headings]
        if len({loose_key(name) for name in names} - {None}) < len(names):
            raise InputError(f"{sheet.name}: the columns {listing(headings)} repeat a label.")
        return tuple(name for name in names if name is not None)
