"""Guess the roles of a first export's columns. The guess is only ever shown, and never used."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cope.logs import limits
from cope.logs.labels import factorise
from cope.logs.numbers import is_blank, plain, try_numbers
from cope.logs.sheet import Sheet, heading_key

WORDS = {
    "trajectory": r"(^|_)id$|patient|subject|person|student|user|stay|episode|admission|seqn|mrn",
    "step": r"date|time|day|week|month|visit|recorded|period|session|^t\d?$",
    "truncated": r"(^|_)lost|censor|drop_?(ped_?)?out|withdr[ae]w|ltfu",
    "action": r"action|treat|care|dose|drug|therapy|arm$|decision|intervention|^a$",
    "reward": r"reward|outcome|surviv|died|death|score|cost|result|^y$",
}
LOOK = 5_000


def proposed_roles(sheet: Sheet, roles: Mapping[str, Sequence[str]]) -> str:
    """A whole command, or in Python a keyword, with a guess for each role that has no column."""
    table = sheet.table[:LOOK]
    taken = {heading for headings in roles.values() for heading in headings}
    free = [
        h for h in table.column_names if h and h not in taken and table.column_names.count(h) == 1
    ]
    columns = {h: plain(table[h]) for h in free if not pa.types.is_nested(table[h].type)}
    distinct = {
        h: pc.count_distinct(own).as_py() if own.null_count < len(own) else 0
        for h, own in columns.items()
    }
    free, found = [h for h in columns if distinct[h] > 1], dict[str, list[str]]()
    for role, words in WORDS.items():
        if not (roles[role] or (role == "reward" and roles["event"])):
            named = [h for h in free if re.search(words, heading_key(h))]
            named = [h for h in named if role != "action" or distinct[h] <= limits.ACTIONS]
            found[role] = named if role == "trajectory" else named[:1]
            free = [h for h in free if h not in found[role]]
    # Failing a name: identifiers and steps come first, the outcome last, and actions are few.
    for role in ("trajectory", "step"):
        if found.get(role) == [] and free:
            found[role] = [free.pop(0)]
    if found.get("reward") == [] and free:
        names = [*roles["trajectory"], *found.get("trajectory", [])]
        events = [h for h in free if _is_event(replace(sheet, table=table), h, names)]
        found["event" if events else "reward"] = [free.pop(free.index((events or free)[-1]))]
    if found.get("action") == [] and free:
        found["action"] = [free.pop(free.index(min(reversed(free), key=distinct.__getitem__)))]
    if not roles["state"]:
        found["state"] = [h for h in free if not _is_free_text(columns[h], distinct[h])]
    guess = {role: list(own) for role, own in roles.items() if own and own != [role]} | found
    guess = {role: own for role, own in guess.items() if own}
    if sheet.name == "The log":
        return f"columns={guess!r}"
    flags = [
        word for role, own in guess.items() for word in ("--column", f"{role}={','.join(own)}")
    ]
    return shlex.join(["cope", "evaluate", sheet.name, "--policy", "POLICY.csv", *flags])


def _is_event(sheet: Sheet, heading: str, trajectory: Sequence[str]) -> bool:
    """Whether a column says yes or no, and yes only where a trajectory stops, unlike most rows."""
    values, is_last = try_numbers(sheet, heading), np.zeros(sheet.table.num_rows, bool)
    keys = [0 * is_last, *(factorise(sheet, name)[0] for name in trajectory)]
    is_last[-1 - np.unique(np.array(keys)[:, ::-1], axis=1, return_index=True)[1]] = True
    is_flag = np.isin(values[~is_blank(sheet.table[heading])], (0, 1)).all()
    return bool(is_flag and is_last[values == 1].all() and not is_last.all())


def _is_free_text(column: pa.ChunkedArray, distinct: int) -> bool:
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return False
    return distinct > 50 and not pc.any(pc.match_substring_regex(column, r"^[-+\d.,]+$")).as_py()
