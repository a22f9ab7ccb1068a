import itertools

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from induction_lab import chains


@pytest.mark.parametrize("alpha", [0.1, 1, 10])
@pytest.mark.parametrize("doubly", [False, True])
def test_entries_have_the_dirichlets_marginal(alpha, doubly):
    entries = chains.sample_chains(4000, 5, alpha, 0, doubly)[:, 1, 2]
    assert stats.kstest(entries, stats.beta(alpha, 4 * alpha).cdf).pvalue > 0.001


@given(st.floats(-6, 9), st.integers(2, 8), st.integers(0, 2**32), st.booleans())
def test_any_sampled_chain_has_one_stationary_distribution(log_alpha, k, seed, doubly):
    p = chains.sample_chains(6, k, min(max(10**log_alpha, 1e-6), 1e9), seed, doubly)
    pi = chains.stationary(p)
    assert (p > 0).all()
    np.testing.assert_allclose(p.sum(-1), 1)
    np.testing.assert_allclose(pi.sum(-1), 1)
    np.testing.assert_allclose(np.einsum("ni,nij->nj", pi, p), pi, atol=1e-12)
    if doubly:
        np.testing.assert_allclose(pi, 1 / k)


def test_extreme_alphas():
    sharp = chains.sample_chains(2000, 5, 1e-4, 0)
    assert (sharp.max(-1) > 0.99).mean() > 0.99
    np.testing.assert_allclose(sharp.mean(0), 0.2, atol=0.04)
    np.testing.assert_allclose(chains.sample_chains(100, 5, 1e4, 0), 0.2, atol=0.01)


@pytest.mark.parametrize("doubly", [False, True])
@pytest.mark.parametrize("alpha", [1e-4, 1])
def test_more_chains_leave_the_first_as_they_were(alpha, doubly):
    few, many = (chains.sample_chains(n, 5, alpha, 3, doubly) for n in (16, 32))
    np.testing.assert_array_equal(few, many[:16])


def exact_stationary(chain):
    """A basis of the solutions of πP = π, in rational arithmetic."""
    moves = sympy.Matrix(chain - np.diag(np.diag(chain))).applyfunc(sympy.Rational)
    generator = moves - sympy.diag(*(moves * sympy.ones(len(chain), 1)))
    basis = generator.T.to_DM().nullspace().to_Matrix().tolist()
    return [[float(x / sum(row)) for x in row] for row in basis]


@pytest.mark.parametrize(("alpha", "k"), [(0.02, 5), (1, 2), (1, 20), (1e4, 5)])
def test_stationary_against_exact_arithmetic(alpha, k):
    p = chains.sample_chains(30, k, alpha, 1)
    expected = [exact_stationary(one)[0] for one in p]
    np.testing.assert_allclose(chains.stationary(p), expected, rtol=1e-9)


def test_every_three_state_graph_against_exact_arithmetic():
    rows = [np.array(row) / sum(row) for row in itertools.product([0, 1], repeat=3) if any(row)]
    for p in itertools.product(rows, repeat=3):
        expected = exact_stationary(np.array(p))
        if len(expected) == 1:
            np.testing.assert_allclose(chains.stationary([p]), expected, atol=1e-14)
        else:
            with pytest.raises(ValueError, match="several stationary"):
                chains.stationary([p])


def test_tiny_exit_probabilities():
    pi = chains.stationary([[[1 - 1e-17, 1e-17], [2e-17, 1 - 2e-17]]])
    np.testing.assert_allclose(pi, [[2 / 3, 1 / 3]], rtol=1e-12)


def test_a_periodic_chain():
    cycle = np.roll(np.eye(3), 1, axis=1)[None]
    np.testing.assert_allclose(chains.stationary(cycle), 1 / 3)
    assert (np.diff(chains.sample_sequences(cycle, 50, 0)) % 3 == 1).all()
    assert chains.mutual_information(cycle) == pytest.approx(np.log(3))


def test_sequences_start_stationary_and_follow_their_own_chain():
    two = chains.sample_chains(2, 3, 1, 0)
    tokens = chains.sample_sequences(np.tile(two, (20_000, 1, 1)), 4, 0)
    for i, (p, pi) in enumerate(zip(two, chains.stationary(two), strict=True)):
        for t in (0, 2):
            seen = np.bincount(3 * tokens[i::2, t] + tokens[i::2, t + 1], minlength=9)
            assert stats.chisquare(seen, 20_000 * (pi[:, None] * p).ravel()).pvalue > 0.001


@pytest.mark.parametrize(("alpha", "u"), [(0.3, 0.486), (1, 0.248), (3, 0.098), (10, 0.031)])
def test_payoff_against_an_independent_implementation(alpha, u):
    assert chains.payoff(alpha, 5) == pytest.approx(u, abs=0.002)


def test_payoff_in_its_limits():
    # Large alpha: a chi-squared expansion. Small alpha, two states: only a swap carries a bit.
    assert chains.payoff(1e4, 5) == pytest.approx(16 / 50 / 1e4, rel=0.02)
    assert chains.payoff(1e-4, 2) == pytest.approx(np.log(2) / 4, abs=0.004)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chains.sample_chains(1, 5, 0, 0), "alpha"),
        (lambda: chains.sample_chains(1, 5, np.nan, 0), "alpha"),
        (lambda: chains.sample_chains(-1, 5, 1, 0), "at least 1"),
        (lambda: chains.stationary(np.eye(2)), r"\[n, from, to\]"),
        (lambda: chains.stationary([[[0.5, 0.6], [0.5, 0.5]]]), "Row 0 of chain 0"),
        (lambda: chains.stationary([[[1, 0], [np.nan, 1]]]), "Row 1 of chain 0"),
        (lambda: chains.sample_sequences([np.eye(2)], 5, 0), "several stationary"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
