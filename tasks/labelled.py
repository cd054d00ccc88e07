"""A stage's output under the log's own names for its states, actions and confounder values."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from cope.core.stages import Estimate, Gram, Ratio
from cope.core.transitions import Transitions
from cope.results.study import figures
from cope.tasks.codec import leaves_of


def groups_of(log: Transitions) -> pd.DataFrame:
    """A row for each group of equal rows, with its posterior or its draws."""
    columns = {**_moves(log), "terminated": log.terminated, "rows": log.count}
    columns["mean_reward"] = log.reward
    if log.draws is None:
        named = zip(log.labels.confounders, log.posterior.T, strict=True)
        return pd.DataFrame(columns | {f"posterior_{u}": chance for u, chance in named})
    places = product(*map(range, log.draws.shape[1:]))
    draws = {f"draw_{k}_{j}" if j else f"draw_{k}": log.draws[:, k, j] for k, j in places}
    return pd.DataFrame(columns | draws)


def labelled(output: Ratio | Gram | Estimate, log: Transitions | None) -> xr.Dataset:
    """`log` is None for the estimate of a plain function, which has no weights."""
    variables: dict[str, Any] = dict(output.notes.diagnostics)
    if isinstance(output, Estimate):
        variables = {"value": output.value, **figures(output)}
        del variables["estimate"]
    dataset = xr.Dataset(variables)
    if log is not None:
        dataset = dataset.assign(_arrays(output, log))
    return dataset.assign_attrs(warnings="\n".join(c.text for c in output.notes.concerns))


def as_text(content: pd.DataFrame | xr.Dataset) -> str:
    """Each array as a table under its name. A study's result is too large, and is summed up."""
    if isinstance(content, pd.DataFrame) or "seed" in content.dims:
        return str(content)
    numbers = [f"{name} = {array.item():.6g}" for name, array in content.items() if not array.dims]
    tables = []
    for name, array in ((name, array) for name, array in content.items() if array.dims):
        table = array.to_dataframe() if array.ndim == 1 else array.to_series().unstack(sort=False)
        tables.append(f"\n{name}\n{table}")
    return "\n".join([*numbers, *tables, content.attrs.get("warnings", "")]).rstrip()


def _arrays(output: Any, log: Transitions) -> dict[str, xr.DataArray]:
    if isinstance(output, Gram) and np.ndim(getattr(output, "target", 0)) == 3:
        return _moments(output, log)
    by_group = {name: ("group", values) for name, values in _moves(log).items()}
    found = {
        name: xr.DataArray(leaf, by_group | {"rows": ("group", log.count)}, "group")
        for name, leaf in leaves_of(output).items()
        if np.shape(leaf) == log.count.shape and name.isidentifier() and name != "d"
        if name == "weights" or isinstance(output, Gram)
    }
    if isinstance(output, Ratio) and not log.is_continuous and len(output.d) == log.shape[0]:
        # `state` is d's dimension, so the groups' own state needs another name.
        found = {name: array.rename(state="group_state") for name, array in found.items()}
        return {"d": xr.DataArray(output.d, {"state": _states(log)[:-1]}), **found}
    if isinstance(output, Ratio):
        return {"d": xr.DataArray(output.d, by_group, "group"), **found}
    return found


def _moments(gram: Any, log: Transitions) -> dict[str, xr.DataArray]:
    """The Gram matrix is zero between blocks, so only the blocks are given."""
    labels, shape = log.labels, gram.target.shape
    square = gram.matrix.shadow if hasattr(gram, "matrix") else gram.eigenvectors
    is_tabular = not log.is_continuous and square.shape[:2] == (shape[0] * shape[1], shape[2])
    values = [f"confounder={u}" for u in labels.confounders]
    if shape[2] == 1:
        values = ["1"]
    elif log.draws is not None:
        values = [f"chi_{j}(u)" for j in range(shape[2])]
    blocks, features = [f"action={action}" for action in labels.actions], values
    if is_tabular:
        blocks = [f"state={s}, {action}" for s, action in product(_states(log)[:-1], blocks)]
    else:
        features = [f"psi_{k}(s) × {value}" for k, value in product(range(shape[1]), values)]
    axes = {"block": blocks, "feature": features}
    found = {"target": xr.DataArray(gram.target.reshape(len(blocks), -1), axes)}
    if hasattr(gram, "eigenvalues"):  # The paper's matrix is kept in its kernel's components.
        found["eigenvalues"] = xr.DataArray(gram.eigenvalues, dims=("block", "component"))
        found["eigenvectors"] = xr.DataArray(square, axes, (*axes, "component"))
        if not is_tabular:
            return found
        square = (square * gram.eigenvalues[:, None]) @ square.swapaxes(1, 2)
    return {"matrix": xr.DataArray(square, axes | {"other_feature": features}), **found}


def _states(log: Transitions) -> Any:
    """Each state's label, and then None for an unknown one."""
    labels = log.labels
    named = (s[0] if len(s) == 1 else labels.describe(k) for k, s in enumerate(labels.states))
    return np.array([*named, None], object)


def _moves(log: Transitions) -> dict[str, Any]:
    states, numbers = _states(log), () if log.features is None else log.features.T
    return {
        "state": states[log.state],
        **dict(zip(log.labels.features, numbers, strict=True)),
        "action": np.array(log.labels.actions, object)[log.action],
        "next_state": states[log.next_state],
    }
