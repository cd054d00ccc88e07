"""Read a large log in parts of whole trajectories, which fit the processor's cache and cores."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cope.core.arrays import Array
from cope.core.threads import in_threads
from cope.core.timeline import Timeline
from cope.core.transitions import Transitions
from cope.errors import InputError
from cope.logs.features import split_features
from cope.logs.folder import Folder
from cope.logs.layout import assign_roles
from cope.logs.merge import merge
from cope.logs.order import DuplicateStepError, trajectory_numbers
from cope.logs.part import Part, Reader
from cope.logs.sheet import Sheet
from cope.logs.stream import with_episode_numbers

PART_ROWS = 1 << 18
JOINED_ROWS = 1 << 22
PENDING_GROUPS = 1 << 20


def read_sheet(sheet: Sheet, reader: Reader, total: int | None = None) -> Part:
    """Read one table. `total` is the number of rows in the log, if it has other tables too."""
    total = total or sheet.table.num_rows
    sheet, roles = with_episode_numbers(sheet, reader.roles, reader.layout.dates)
    reader = replace(reader, roles=roles)
    if sheet.table.num_rows > 2 * PART_ROWS and reader.allows_parts:
        # A part cannot tell the first bad row, nor settle a spelling that the whole file does.
        with suppress(InputError):
            return _read_in_parts(sheet, reader, total)
    return reader.part(sheet, total)


def _read_in_parts(sheet: Sheet, reader: Reader, total: int) -> Part:
    table, rows = sheet.table, None
    used = list(dict.fromkeys(h for headings in reader.roles.values() for h in headings))
    cuts = np.arange(0, len(table), PART_ROWS)
    table = table.select(used)
    if named := reader.roles["trajectory"]:
        numbers = trajectory_numbers(sheet, reader.roles)
        table = table.drop_columns(named).append_column(named[0], pa.array(numbers))
        reader = replace(reader, roles=reader.roles | {"trajectory": named[:1]})
        rows, cuts = _trajectory_cuts(numbers)
        table = table if rows is None else table.combine_chunks()
    cuts = np.unique(np.append(cuts, len(table)))

    def read(begin: int, end: int) -> Part:
        piece = table[begin:end] if rows is None else table.take(rows[begin:end])
        return reader.part(replace(sheet, table=piece), total)

    whole = _combine(in_threads(read, cuts[:-1].tolist(), cuts[1:].tolist()), len(table))
    if rows is None:
        return whole
    rows = rows.astype(np.min_scalar_type(len(rows)))
    return replace(whole, rows=rows if whole.rows is None else rows.take(whole.rows))


def _trajectory_cuts(numbers: Array) -> tuple[Array | None, Array]:
    """An order of the rows (None for their own) and places to cut it between trajectories."""
    if (numbers[1:] >= numbers[:-1]).all():
        return None, numbers.searchsorted(numbers[::PART_ROWS])
    least, span = int(numbers.min()), int(numbers.max()) - int(numbers.min()) + 1
    width = -(-span // min(255, len(numbers) // PART_ROWS))
    bucket = ((numbers - least) // width).astype(np.uint8)
    return np.argsort(bucket, kind="stable"), np.append(0, np.cumsum(np.bincount(bucket)))


def _combine(parts: Iterable[Part], total: int) -> Part:
    """Merge the groups of parts as they come, and lay their timelines end to end."""
    pending: list[Transitions] = []
    maps: list[Array] = []
    pieces: list[tuple[slice, Array, Array]] = []
    deviation, edges, gaps, rows, end, read = np.empty(total, np.float32), [], [], None, 0, 0

    def flush() -> None:
        merged, renumbered = merge(pending)
        maps[:] = [renumbered[0][old] for old in maps] + renumbered[bool(maps) :]
        pending[:] = [merged]

    for part in parts:
        own = part.transitions.ordered
        span = slice(end, end := end + len(own.group))
        deviation[span] = own.deviation
        pieces.append((span, own.group, part.transitions.reward))
        if own.edges is not None:
            edges.append(span.start + own.edges[:-1])
        if own.gaps is not None:
            gaps.append((own.gaps + np.array([[span.start], [0]])).astype(np.int32))
        if part.rows is not None or rows is not None:
            rows = np.arange(total, dtype=np.min_scalar_type(total)) if rows is None else rows
            rows[span] = read + (np.arange(part.size) if part.rows is None else part.rows)
        read += part.size
        pending.append(replace(part.transitions, timeline=None))
        if sum(len(t.count) for t in pending[1:]) > max(PENDING_GROUPS, len(pending[0].count)):
            flush()
    flush()
    whole = pending[0]
    group = np.empty(end, np.min_scalar_type(len(whole.count)))

    def move(piece: tuple[slice, Array, Array], new: Array) -> None:
        span, old, means = piece
        old = old.astype(np.intp)
        group[span] = new.astype(group.dtype).take(old)
        deviation[span] += (means - whole.reward.take(new)).astype(np.float32).take(old)

    list(in_threads(move, pieces, maps))
    bounds = np.concatenate([*edges, [end]]) if edges else None
    timeline = Timeline(
        group, deviation[:end], bounds, own.stepped, np.hstack(gaps) if gaps else None
    )
    return Part(replace(whole, timeline=timeline), None if rows is None else rows[:end], total)


def read_folder(folder: Folder, reader: Reader) -> Part:
    """Small parts are joined. Large ones are read one at a time, unless trajectories span them.

    Parts may also each number their trajectories from the start, which repeats their steps.
    """
    if not reader.allows_parts:
        return read_sheet(folder.whole(), reader)
    if folder.rows <= JOINED_ROWS:
        with suppress(DuplicateStepError):
            return read_sheet(folder.whole(), reader)
    if folder.splits(reader.roles["trajectory"], reader.roles["step"]):
        return read_sheet(folder.whole(), reader)
    total, used = folder.rows, [heading for own in reader.roles.values() for heading in own]

    def read(file: Any) -> Part:
        folder.check_columns(used, sheet := folder.sheet(file))
        roles = split_features(sheet, assign_roles(sheet, reader.layout), reader.layout)
        if {r: set(h) for r, h in roles.items()} != {r: set(h) for r, h in reader.roles.items()}:
            raise InputError(
                f"{sheet.name} has columns of other kinds than {folder.parts[0].path}."
            )
        return read_sheet(sheet, reader, total)

    return _combine(map(read, folder.parts), total)
