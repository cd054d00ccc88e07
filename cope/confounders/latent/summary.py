"""A fitted model as plain text."""

import textwrap
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cope.confounders.latent.model import LatentModel


def findings(model: LatentModel) -> list[str]:
    """What was found of a lasting confounder: in all, and then for each class."""
    if model.dynamics is None or model.classes == 1:
        return []
    found = [f"The log shows a hidden confounder that lasts, with {model.classes} classes."]
    taken = model.behavior.parameters[0]
    usual = model.prior @ taken
    for u, (share, effect) in enumerate(zip(model.prior, model.dynamics.effects, strict=True)):
        steps, action = 1 / (1 - model.dynamics.switching[u, u]), (taken[u] - usual).argmax()
        lasts = (
            "hardly ever changes"
            if steps > 200
            else f"lasts about {steps:.2g} steps"
            if steps < 10
            else f"lasts about {steps:.0f} steps"
        )
        found.append(
            f"Class {u} has {share:.0%} of the rows and {lasts}. It takes the action "
            f"{model.actions[action]!r} {taken[u, action]:.0%} of the time, against "
            f"{usual[action]:.0%} in all rows, and adds {effect:+.2g} to the outcome."
        )
    return found


def summarise_model(model: LatentModel) -> str:
    rows = [("share of rows", model.prior)]
    for proxy, table in zip(model.proxies, model.readings, strict=True):
        shown = [1] if proxy.levels == ("no", "yes") else range(len(proxy.levels))
        joint = "" if proxy.cuts is not None else "= "
        rows += [(f"{proxy.name} {joint}{proxy.levels[level]}", table[level]) for level in shown]
    width = max(len(name) for name, _ in rows)
    plural = "class" if model.classes == 1 else "classes"
    lines = [
        f"The confounder has {model.classes} {plural}, fitted from {len(model.proxies)} "
        f"prox{'y' if len(model.proxies) == 1 else 'ies'} on {model.rows:,.0f} rows.",
        "",
        " " * width + "".join(f"{f'class {u}':>10}" for u in range(model.classes)),
        *(f"{name:<{width}}" + "".join(f"{share:>10.1%}" for share in row) for name, row in rows),
    ]
    lines += [line for own in findings(model)[1:] for line in ("", textwrap.fill(own, 96))]
    if model.by_state:
        lines += ["", "The classes' shares differ between states, and the model allows for that."]
    if len(model.criteria) > 1:
        best = min(model.criteria.values())
        gaps = ", ".join(f"{count}: {value - best:,.0f}" for count, value in model.criteria.items())
        lines += ["", f"BIC above the best, by number of classes: {gaps}"]
    for warning in model.warnings:
        lines += ["", textwrap.fill(f"Warning: {warning}", 96)]
    return "\n".join(lines)
