"""A proxy as a small set of levels. Measurements are cut at their quantiles.

Levels assume no shape for a measurement's noise, and they keep the distinct rows few.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cope.core.arrays import Array
from cope.core.transitions import UNKNOWN, Label, Transitions
from cope.errors import InputError, listing
from cope.logs.labels import positions
from cope.logs.layout import suffix
from cope.logs.sheet import heading_key


@dataclass(frozen=True)
class Proxy:
    name: str
    levels: tuple[Label, ...]
    cuts: tuple[float, ...] | None = None
    """For a measurement, the upper end of each level but the last."""


def find_proxies(transitions: Transitions) -> tuple[Proxy, ...]:
    if transitions.readings is None:
        raise InputError(
            "The log has no proxies. Name them proxy_<name>, or pass --column proxy=A,B,C "
            "(columns={'proxy': [...]} in Python)."
        )
    found = []
    for name, levels, values in zip(
        transitions.labels.proxies, transitions.labels.readings, transitions.readings.T, strict=True
    ):
        seen = ~np.isnan(values)
        if not seen.any():
            raise InputError(f"The proxy {name!r} is blank on every row.")
        if levels is not None:
            found.append(Proxy(name, levels))
            continue
        shares = np.linspace(0, 1, 6 if transitions.rows < 5_000 else 9)[1:-1]
        cuts = np.unique(
            np.quantile(
                values[seen], shares, weights=transitions.count[seen], method="inverted_cdf"
            )
        )
        cuts = cuts[cuts < values[seen].max()]
        names = (*(f"≤{cut:.3g}" for cut in cuts), f">{cuts[-1]:.3g}" if len(cuts) else "any")
        found.append(Proxy(name, names, tuple(cuts.tolist())))
    return tuple(found)


def levels_of(proxies: Sequence[Proxy], transitions: Transitions) -> Array:
    """[group, proxy]: each reading's level, or UNKNOWN for a blank."""
    logged = [heading_key(suffix(name, "proxy")) for name in transitions.labels.proxies]
    levels = np.empty((len(transitions.count), len(proxies)), np.intp)
    for place, proxy in enumerate(proxies):
        key = heading_key(suffix(proxy.name, "proxy"))
        if transitions.readings is None or key not in logged:
            raise InputError(f"The model needs the proxy {proxy.name!r}, which the log lacks.")
        values, own = (
            transitions.readings[:, logged.index(key)],
            transitions.labels.readings[logged.index(key)],
        )
        blank = np.isnan(values)
        if own is not None and proxy.cuts is not None and not any(isinstance(v, str) for v in own):
            values, own = (
                np.array([*own, np.nan])[np.where(blank, UNKNOWN, values).astype(int)],
                None,
            )
        if (own is None) != (proxy.cuts is not None):
            raise InputError(
                f"The proxy {proxy.name!r} is numeric in only one of the log and the model."
            )
        if own is None:
            levels[:, place] = np.where(blank, UNKNOWN, np.searchsorted(proxy.cuts or (), values))
            continue
        known = positions(own, proxy.levels)
        if (known == UNKNOWN).any():
            raise InputError(
                f"The proxy {proxy.name!r} has the value {own[np.argmin(known)]!r}, but the model "
                f"knows only {listing(proxy.levels)}. Fit the model again."
            )
        levels[:, place] = np.append(known, UNKNOWN)[np.where(blank, UNKNOWN, values).astype(int)]
    return levels
