"""The equations as they are written, one row at a time and with n × n matrices."""

import cvxpy as cp
import numpy as np


def columns(log):
    posterior = np.stack([log[n].to_numpy() for n in log.column_names if "posterior" in n], axis=1)
    names = ("state", "action", "next_state", "reward")
    return (*(log[name].to_numpy() for name in names), posterior)


def beta(log, target, behavior):
    s, a, _, _, phi = columns(log)
    return (phi * target[s, a] / behavior[s, a]).sum(axis=1)


def balancing_qp(log, target, d, C, constraints=lambda weights: []):
    """The paper's QP: Σ_ija E[f_ia f̃_ja K((U_i, S_i), (Ũ_j, S_j))] / n² + C‖W‖² / n²."""
    s, a, _, _, phi = columns(log)
    n, same_state = len(s), s[:, None] == s
    quadratic = same_state * (a[:, None] == a) * (phi @ phi.T)
    linear = np.zeros(n)
    for action in range(target.shape[1]):
        cross = same_state * (phi @ (phi * target[s, action]).T)
        linear += (a == action) * (cross @ d[s])
    weights = cp.Variable(n)
    objective = cp.quad_form(weights, cp.psd_wrap(quadratic + C * np.eye(n))) - 2 * linear @ weights
    cp.Problem(cp.Minimize(objective / n), constraints(weights)).solve(solver=cp.CLARABEL)
    return weights.value


def worst_case(log, importance, d, previous, alpha):
    """sup over (h, c, c') of mean(M(d) − M(d̃)²/4) − α‖(h, c, c')‖²/4, by a convex solver."""
    s, _, following, _, _ = columns(log)
    h, c = cp.Variable(len(d)), cp.Variable(2)

    def moment(ratio):
        gap = importance * ratio[s] - ratio[following]
        return (
            cp.multiply(gap, h[following]) + c[0] * (ratio[s] - 1) + c[1] * (ratio[following] - 1)
        )

    payoff = (cp.sum(moment(d)) - cp.sum_squares(moment(previous)) / 4) / len(s)
    penalty = alpha * (cp.sum_squares(h) + cp.sum_squares(c)) / 4
    return cp.Problem(cp.Maximize(payoff - penalty)).solve(solver=cp.CLARABEL)


def product_kernel(shape, scales):
    """The kernel over (s, a, u) with one scale for each named product of deltas."""
    kernel = 0
    for term, scale in scales.items():
        factors = [
            np.eye(n) if x in term else np.ones((n, n)) for x, n in zip("sau", shape, strict=True)
        ]
        kernel = kernel + scale * np.kron(np.kron(*factors[:2]), factors[2])
    return kernel


def design(log, shape):
    """X, with one row per logged row."""
    s, a, _, _, phi = columns(log)
    x = np.zeros((len(s), *shape))
    x[np.arange(len(s)), s, a] = phi
    return x.reshape(len(s), -1)
