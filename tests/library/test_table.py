"""A study's table and figure."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import cope
from cope.results.study import accuracy
from cope.results.study_plots import plot_study
from cope.results.table import formatted


def study_of(errors, names):
    """`errors` is [estimator, size, seed], and the truth is 1."""
    coordinates = {"estimator": names, "size": 10 * np.arange(1, errors.shape[1] + 1)}
    estimate = 1 + xr.DataArray(errors, coordinates, ("estimator", "size", "seed"))
    half = 1 + 0.2 * np.cos(7 * estimate)
    ends = {"lower": estimate - half, "upper": estimate + half}
    return xr.Dataset({"estimate": estimate, "truth": 1.0, **ends})


@pytest.mark.parametrize("measure", ["bias", "spread", "rmse", "coverage", "width"])
def test_a_monte_carlo_error_is_the_spread_between_repeats_of_the_study(measure):
    errors = np.random.default_rng(0).normal(0.3, 0.8, (1, 1_500, 200))
    found = accuracy(study_of(errors, ["a"]))
    assert found[f"{measure}_se"].mean() == pytest.approx(found[measure].std().item(), rel=0.06)


def test_seeds_without_an_estimate_are_counted_and_shown():
    study = study_of(np.array([[[0.5, np.nan, -0.5, 3]], [[np.nan] * 4]]), ["some", "none"])
    table = cope.study_table(study)
    assert table.failed.tolist() == [1, 4]
    assert table.loc[0, ["bias", "coverage"]].tolist() == pytest.approx([1, 2 / 3])
    assert "Failed seeds gave no estimate" in formatted(table)
    legend = [text.get_text() for text in plot_study(study).legends[0].texts]
    assert legend == ["some (1 failed)", "none (4 failed)", "true value"]


def test_a_users_label_stays_text_in_each_format():
    table = cope.study_table(study_of(np.arange(3.0)[None, None], ["=a_b|50%&<i>"]))
    sheet = pd.read_csv(io.StringIO(formatted(table, "csv")))
    assert sheet.loc[0, ["estimator", "bias"]].tolist() == ["'=a_b|50%&<i>", 1]
    assert r"| =a_b\|50%\&\<i\> |" in formatted(table, "markdown")
    assert r"=a\_b\textbar{}50\%\&\textless{}i\textgreater{} &" in formatted(table, "latex")
    assert "1.00 (0.58)" in formatted(table)


def test_a_far_off_estimator_does_not_squash_the_rest_and_each_keeps_its_colour():
    errors = np.random.default_rng(0).normal(size=(3, 2, 50)) + np.reshape([0, 0, 50], (3, 1, 1))
    study = study_of(errors, ["mine", "balanced", "naive"])
    figure, fewer = plot_study(study), plot_study(study.isel(estimator=[1]))
    assert figure.axes[0].get_ylim()[1] < 2
    assert "naive is off the scale" in figure.axes[0].texts[0].get_text()
    bars = [axes.containers[1] for axes in figure.axes] + fewer.axes[0].containers
    assert all(bar.has_yerr for bar in bars)
    assert len({bar.lines[0].get_color() for bar in bars}) == 1
