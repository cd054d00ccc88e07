"""Read a policy from a table of conditions, actions and probabilities."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cope.core.arrays import Array, representatives, sum_by
from cope.core.transitions import BLANK, UNKNOWN, Label, Labels
from cope.errors import InputError, NoConfounderError, listing
from cope.logs.actions import joint_label
from cope.logs.labels import factorise, join, label_key, loose_key, positions, tidy_label
from cope.logs.layout import find_heading, suffix
from cope.logs.numbers import NO, YES, numbers, refuse_improbable, sums_to_one, try_numbers
from cope.logs.sheet import Sheet, heading_key
from cope.logs.sources import open_sheet
from cope.policies.rules import CONFOUNDER, STEP, Condition, Range, Rules, as_number

LOGGED = "logged"
"""The action that stands for whatever the logging policy would do."""
_NUMBER = r"\s*([-+]?(?:(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?|inf))\s*"
_BOUND = re.compile(rf"([<>])(=?){_NUMBER}")
_REMARK = re.compile("note|comment|remark|descr|name$|rule$")
_BETWEEN = re.compile(rf"([\[(]){_NUMBER}[,;]{_NUMBER}([\])])")


def read_rules(
    source: Any, labels: Labels, name: str, headings: Mapping[str, str], steps: Sequence[float] = ()
) -> Rules:
    """`headings` maps the log's headings to their roles, and `steps` has its names for them."""
    names = ["probability", "state", "action", *labels.action_columns, *labels.state_headings]
    sheet = open_sheet(source, name, {*map(heading_key, names)})
    action_headings, chance_heading = (
        _action_headings(sheet, labels),
        _column(sheet, ["probability"]),
    )
    chance = np.ones(sheet.table.num_rows)
    if chance_heading:
        chance = numbers(sheet, chance_heading)
        refuse_improbable(sheet, chance_heading, chance)
    action = _actions(sheet, action_headings, labels, chance)

    read = _condition_headings(sheet, labels, headings)
    known = _vocabularies(labels) | {STEP: steps, CONFOUNDER: labels.confounders}
    cells = {column: _conditions(sheet, own, known[column]) for column, own in read.items()}
    is_exact = all(isinstance(c, Label) for _, own in cells.values() for c in own)
    for column, (codes, conditions) in cells.items():
        # A table of labels may list states that the log lacks. Bands such as 18-64 are not those.
        is_text = all(np.isnan(as_number(own)) for own in conditions)
        is_banded = is_text and not np.isnan([*map(as_number, known[column])]).any()
        if not is_exact or is_banded or column in (STEP, CONFOUNDER):
            _refuse_unknown(sheet, read[column], column, codes, conditions, known[column])
    sizes = [len(conditions) for _, conditions in cells.values()]
    rule, count = join([0 * action, *(codes for codes, _ in cells.values())], [1, *sizes])
    firsts = np.sort(len(rule) - 1 - representatives(rule[::-1], count))
    rule = np.argsort(rule[firsts])[rule]
    codes = np.array([own[firsts] for own, _ in cells.values()], np.intp).reshape(-1, count)
    problem = (
        "this rule is never reached, as an earlier one matches all that it does. An empty or NA "
        f"cell matches anything, and {BLANK} a blank."
    )
    sheet.refuse(
        action_headings[0], _shadowed(codes, [own for _, own in cells.values()])[rule], problem
    )

    used = {*read.values(), *action_headings, chance_heading, ""}
    hint = _unused(sheet, sorted(set(sheet.table.column_names) - used), labels, chance_heading)
    if not (is_exact and cells):
        _refuse_lost_conditions(sheet, set(sheet.table.column_names) - used, headings, hint)
    width, listed = len(labels.actions) + 1, action != UNKNOWN
    entry = rule * width + action
    repeated = listed & (np.bincount(entry[listed], minlength=count * width)[entry] > 1)
    sheet.refuse(
        action_headings[0], repeated, f"the action {{}} is listed twice for one state.{hint}"
    )
    total = sum_by(rule, chance, count)[rule]
    bad = ~sums_to_one(total, np.bincount(rule)[rule])
    sheet.refuse(
        chance_heading or action_headings[0],
        bad,
        f"the probabilities for this state sum to {total[np.argmax(bad)]:.4g}, not to 1.{hint}",
    )
    return Rules(
        sheet.name,
        {column: conditions for column, (_, conditions) in cells.items()},
        codes,
        sum_by(entry[listed], (chance / total)[listed], count * width).reshape(count, width),
    )


def _shadowed(codes: Array, conditions: Sequence[Sequence[Condition]]) -> Array:
    """The rules for which an earlier one has the same conditions, but for some blanks."""
    found = np.zeros(codes.shape[1], bool)
    is_blank = [
        np.array([c is None for c in own])[code]
        for own, code in zip(conditions, codes, strict=True)
    ]
    for blanks in np.unique(is_blank, axis=1).T if np.any(is_blank) else ():
        key, count = join([0 * codes[0], *codes[~blanks]], [1, *(codes[~blanks].max(axis=1) + 1)])
        rules, first = (
            np.flatnonzero((np.transpose(is_blank) == blanks).all(axis=1)),
            np.full(count, len(found)),
        )
        first[key[rules]] = rules
        found |= first[key] < np.arange(len(found))
    return found


def _refuse_lost_conditions(
    sheet: Sheet, ignored: set[str], headings: Mapping[str, str], hint: str
) -> None:
    """Among rules, a column that is left unread would widen them without a word."""
    logged = set(map(heading_key, headings))
    for heading in sorted(own for own in ignored if not _REMARK.match(heading_key(own))):
        cells = [tidy_label(own) for own in sheet.table[heading][:1_000].to_pylist()]
        has_range = any(isinstance(own, str) and _range(own) for own in cells)
        if has_range or heading_key(heading) in logged or 0 < cells.count(None) < len(cells):
            raise InputError(f"{sheet.name} has conditions on {heading!r}.{hint}")


def action_places(actions: Sequence[Any], labels: Labels) -> Array:
    """Each one's place among the log's actions, one past those for `logged`, or else UNKNOWN."""
    if len(labels.action_columns) > 1:
        actions = [joint_label(own) if isinstance(own, tuple) else own for own in actions]
    places = positions(actions, labels.actions)
    usual = joint_label([LOGGED] * len(labels.action_columns))
    for place in np.flatnonzero(places == UNKNOWN).tolist():
        if label_key(actions[place]) in (LOGGED, usual):
            places[place] = len(labels.actions)
    return places


def _column(sheet: Sheet, names: Sequence[str]) -> str | None:
    present = set(map(heading_key, sheet.table.column_names))
    return next((find_heading(sheet, n) for n in names if heading_key(n) in present), None)


def _action_headings(sheet: Sheet, labels: Labels) -> list[str]:
    own = labels.action_columns
    if len(own) < 2 or _column(sheet, ["action"]):
        return [_column(sheet, ["action", *own]) or find_heading(sheet, "action")]
    return [
        _column(sheet, [name, suffix(name, "action")]) or find_heading(sheet, name) for name in own
    ]


def _actions(sheet: Sheet, headings: Sequence[str], labels: Labels, chance: Array) -> Array:
    parts = []
    for heading in headings:
        codes, distinct = factorise(sheet, heading)
        values = np.array([*map(tidy_label, distinct.to_pylist()), None], object)
        sheet.refuse(heading, np.equal(values, None)[codes], "a policy's action cannot be blank.")
        parts.append((codes, values))
    joint, count = join([codes for codes, _ in parts], [len(values) for _, values in parts])
    rows = representatives(joint, count)
    columns: list[Any] = [values.take(codes.take(rows)) for codes, values in parts]
    named = list(zip(*columns, strict=True))
    action = action_places([own if len(own) > 1 else own[0] for own in named], labels)[joint]
    if (bad := (action == UNKNOWN) & (chance > 0)).any():
        own = named[joint[row := int(np.argmax(bad))]]
        shown = joint_label(own) if own[1:] else own[0]
        problem = f"unknown action {shown!r}. The log has only {listing(labels.actions)}."
        if LOGGED in map(label_key, own):
            problem = f"{LOGGED!r} stands for the whole action, so write it in each of its columns."
        raise sheet.error(headings[0], row, problem)
    return np.asarray(action)


def _condition_headings(
    sheet: Sheet, labels: Labels, headings: Mapping[str, str]
) -> dict[str, str]:
    """The table's heading for each column that it reads."""
    alone = ["state"] * (len(labels.state_headings) == 1)
    found = {
        own: _column(sheet, [own, suffix(own, "state"), f"state_{own}", *alone])
        for own in labels.state_headings
    }
    # If the log has the step among its state's columns, the table's is that one.
    step = _column(sheet, ["step", *(own for own, role in headings.items() if role == "step")])
    found |= {STEP: None if step in found.values() else step}
    found[CONFOUNDER] = _column(sheet, ["confounder"])
    if found[CONFOUNDER] and len(labels.confounders) == 1:
        raise NoConfounderError(
            f"{sheet.name} depends on the confounder, but the log has no posterior columns."
        )
    return {column: heading for column, heading in found.items() if heading}


def _vocabularies(labels: Labels) -> dict[str, Sequence[Label]]:
    """A numeric column has none."""
    found: dict[str, Sequence[Label]] = {own: labels.levels.get(own, ()) for own in labels.features}
    joint = zip(labels.state_columns, zip(*labels.states, strict=True), strict=True)
    return found | {name: list(dict.fromkeys(values)) for name, values in joint}


def _conditions(
    sheet: Sheet, heading: str, known: Sequence[Label]
) -> tuple[Array, list[Condition]]:
    """Each row's code, and the distinct conditions. One of the log's labels is never a range."""
    codes, distinct = factorise(sheet, heading)
    cells = distinct.to_pylist() + [None] * bool((codes == UNKNOWN).any())
    conditions: list[Condition] = [*map(tidy_label, cells)]
    places = positions(conditions, known) if any(isinstance(c, str) for c in conditions) else None
    for number, cell in enumerate(conditions):
        if places is not None and places[number] != UNKNOWN:
            conditions[number] = known[places[number]]
        elif isinstance(cell, str) and cell.lower() in YES + NO and bool in map(type, known):
            conditions[number] = cell.lower() in YES
        elif isinstance(cell, str):
            conditions[number] = _range(cell) or (
                cell if np.isnan(as_number(cell)) else loose_key(cell)
            )
    unique = {own: code for code, own in enumerate(dict.fromkeys(conditions))}
    return np.array([unique[own] for own in conditions])[codes], list(unique)


def _range(cell: str) -> Range | None:
    text = cell.lower().replace("≥", ">=").replace("≤", "<=").replace("−", "-")
    if re.search(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)", text):  # A decimal, or a thousand?
        return None
    if bound := _BOUND.fullmatch(text):
        end, is_closed = float(bound[3].replace(",", ".")), bool(bound[2])
        return (
            Range(end, has_least=is_closed)
            if bound[1] == ">"
            else Range(most=end, has_most=is_closed)
        )
    # In "[1,2,5)" either comma could part the two ends.
    if (found := _BETWEEN.fullmatch(text)) and (text.count(",") < 2 or ";" in text or ", " in text):
        least, most = (float(end.replace(",", ".")) for end in found.groups()[1:3])
        return Range(least, most, found[1] == "[", found[4] == "]") if least <= most else None
    return None


def _refuse_unknown(
    sheet: Sheet,
    heading: str,
    column: str,
    codes: Array,
    conditions: Sequence[Condition],
    known: Sequence[Label],
) -> None:
    """A misspelt cell would hand its states to a later rule without a word."""
    is_label = np.array([isinstance(own, Label) for own in conditions])
    is_text = np.array([isinstance(own, str) and label_key(own) != BLANK for own in conditions])
    absent = is_label & (
        positions([c if isinstance(c, Label) else None for c in conditions], known) == UNKNOWN
    )
    has_numbers = not known or not np.isnan([as_number(label) for label in known]).all()
    if column == CONFOUNDER:
        bad, problem = absent, f"unknown confounder value {{}}. The log has {listing(known)}."
    elif column == STEP:  # A table may go on past the log's last step.
        beyond = np.array([as_number(own) for own in conditions]) > as_number(known[-1])
        bad = absent & ~(beyond & (is_label & ~absent).any())
        problem = f"the log has no step {{}}. Its steps are {listing(known)}."
    elif has_numbers:
        bad, problem = (
            absent & is_text,
            "expected a number or a range such as >=1000 or [2, 4), not {}.",
        )
    else:
        bad = absent | np.array([isinstance(own, Range) for own in conditions])
        problem = f"{{}} matches no row of the log, which has {listing(known)}."
    sheet.refuse(heading, bad[codes], problem)


def _unused(
    sheet: Sheet, ignored: Sequence[str], labels: Labels, chance_heading: str | None
) -> str:
    """A hint for a later message. A column that surely was meant to count is refused at once."""
    hint = (
        f" The column(s) {listing(ignored)} were not used: the log's state columns are "
        f"{listing(labels.state_headings)}."
    )
    for heading in ignored:
        values = try_numbers(sheet, heading)
        if chance_heading is None and ((values > 0) & (values < 1)).any():
            raise InputError(
                f"{sheet.name} has no 'probability' column, but {heading!r} looks like one. Rename "
                "it, and list each action of a state on a row of its own."
            )
    return hint * bool(ignored)
