"""The linear-time kernel algebra against dense matrices."""

import numpy as np
import pytest

import cope
from cope.balancing.hierarchy import TERMS, Hierarchy, quadratic_forms
from cope.balancing.learned import maximise_evidence
from cope.balancing.moments import gram_blocks
from cope.inference.cells import make_cells
from cope.inference.linear import NextStateTerm, outcomes
from cope.inference.rewards import pair_cells
from tests import literal
from tests.problems import tally_of

LOG = cope.environment("random", states=4, actions=2, confounders=3).log(4, 60)
TALLY = tally_of(LOG)
X = literal.design(LOG, TALLY.shape)
SCALES = np.array([0.3, 0.2, 1.1, 0.05, 0.7, 0.4, 0.9])


def kernel(scales):
    return literal.product_kernel(TALLY.shape, dict(zip(TERMS, scales, strict=True)))


def precision(scales):
    """The rewards' precision, with the constant projected out."""
    inverse = np.linalg.inv(X @ kernel(scales) @ X.T + np.eye(len(X)))
    ones = inverse.sum(axis=1)
    return inverse - np.outer(ones, ones) / ones.sum()


def test_weights_equal_the_dense_formula():
    t = np.random.default_rng(0).dirichlet(np.ones(X.shape[1]))
    dense = kernel(SCALES) + 1e6
    expected = np.linalg.solve(X @ dense @ X.T + np.eye(len(X)), X @ dense @ t)
    found = Hierarchy(gram_blocks(TALLY), SCALES).inverse(t.reshape(TALLY.shape))
    assert X @ found.ravel() == pytest.approx(expected, abs=1e-7)


def test_traces_and_quadratic_forms_equal_the_dense_ones():
    terms, moments = [kernel(row) for row in np.eye(7)], np.arange(X.shape[1]) % 5.0
    expected = [np.trace(term @ X.T @ precision(SCALES) @ X) for term in terms]
    assert Hierarchy(gram_blocks(TALLY), SCALES).traces() == pytest.approx(expected)
    forms = quadratic_forms(moments.reshape(TALLY.shape))
    assert forms == pytest.approx([moments @ term @ moments for term in terms])


def test_learned_scales_maximise_the_marginal_likelihood():
    reward = LOG["reward"].to_numpy()
    reward = (reward - reward.mean()) / reward.std()

    def evidence(scales):
        matrix = precision(scales)
        volume = np.log(np.linalg.eigvalsh(matrix)[1:]).sum()
        return (volume - (len(X) - 1) * np.log(reward @ matrix @ reward)) / 2

    moments = (X.T @ reward).reshape(TALLY.shape)
    scales, noise = maximise_evidence(gram_blocks(TALLY), moments, reward @ reward, len(X))
    scales /= noise
    for change in np.concatenate([np.eye(7), -np.eye(7)]):
        assert evidence(scales * 2.0**change + 0.01 * (change > 0)) < evidence(scales) + 0.03


def test_cell_weights_solve_their_ridge_problem():
    rng = np.random.default_rng(1)
    posterior, mass = rng.dirichlet(np.ones(3), 9), np.array([[0.2, 0.5, 0.1]])
    cells = make_cells(np.zeros(9, int), posterior, np.ones(9))
    # Minimise Σ e²/p + ridge × rows × ‖w‖² subject to Σ w = the mass, by Lagrange's condition.
    scaled = posterior / posterior.mean(axis=0)
    system = np.block(
        [[scaled @ posterior.T + 0.3 * 9 * np.eye(9), np.ones((9, 1))], [np.ones(9), 0]]
    )
    expected = np.linalg.solve(system, np.append(scaled @ mass[0], mass.sum()))[:9]
    assert cells.model(0.3).weights(mass) == pytest.approx(expected)


def test_rebalancing_matches_next_states_and_keeps_cell_totals():
    model = pair_cells(TALLY).model(0.01)
    exact = np.random.default_rng(2).uniform(size=len(TALLY.count))
    term = NextStateTerm(model, outcomes(TALLY))
    weights = term.rebalanced(model.weights(model.moments(exact)), exact)
    assert term.totals(weights) == pytest.approx(term.totals(exact))
    assert model.moments(weights).sum(axis=1) == pytest.approx(model.moments(exact).sum(axis=1))
