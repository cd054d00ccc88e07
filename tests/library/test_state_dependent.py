"""A confounder whose distribution depends on the state."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import cope
from tests.problems import BOTH, covers


def log_of(seed, numeric, source, rows=8_000):
    """P(U = 1) rises with the state, and averages a half. The reward is 0.2 a + (1 + a) U."""
    rng = np.random.default_rng(seed)
    state, following = rng.normal(size=(2, rows)) if numeric else rng.integers(-1, 2, (2, rows))
    chance = expit(1.2 * state)
    u = 1 * (rng.random(rows) < chance)
    action = 1 * (rng.random(rows) < expit(2 * u - 1 + state))
    flags = [u ^ (rng.random(rows) < 0.2) for _ in range(3)]
    log = pd.DataFrame({"state": state, "action": action, "next_state": following})
    log["reward"] = 0.2 * action + (1 + action) * u + rng.normal(size=rows)
    if source == "proxies":
        return log.assign(**{f"proxy_{j}": flag for j, flag in enumerate(flags)})
    joint = [
        abs(1 - k - chance)
        * abs(1 - action - expit(2 * k - 1 + state))
        * 4.0 ** sum(f == k for f in flags)
        for k in (0, 1)
    ]
    posterior = joint[1] / sum(joint)
    if source == "draws":
        return log.assign(**{f"draw_{k}": 1 * (rng.random(rows) < posterior) for k in range(8)})
    return log.assign(posterior_0=1 - posterior, posterior_1=posterior)


@pytest.mark.parametrize("source", ["posterior", "draws", "proxies"])
@pytest.mark.parametrize("numeric", [False, True])
def test_it_is_modelled_and_gets_its_verdict(numeric, source):
    options = {} if source == "proxies" else {"posterior_uses_next_state": False}
    runs = [cope.compare(log_of(seed, numeric, source), BOTH, **options) for seed in range(10)]
    gains = [both.difference("always", "never") for both in runs]
    assert [gain.verdict for gain in gains] == ["better"] * 10
    assert np.mean([gain.value for gain in gains]) == pytest.approx(0.7, abs=0.04)
    assert sum(covers(both["always"], 1.2) for both in runs) >= 8


@pytest.mark.parametrize("numeric", [False, True])
def test_a_saved_model_keeps_the_shares_by_state(numeric, tmp_path):
    log = log_of(0, numeric, "proxies")
    cope.fit_latent(log).save(tmp_path / "model.json")
    saved, fresh = (
        cope.evaluate(log, BOTH["always"], latent=m) for m in (tmp_path / "model.json", None)
    )
    assert "differ between states" in str(saved.latent)
    assert (saved.value, saved.upper) == pytest.approx((fresh.value, fresh.upper))
