import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg

from cytolabe._fusion.gaussian import posterior
from cytolabe._fusion.gaussian.evidence import Prior
from cytolabe._fusion.known.replicates import Replicates, pool_readings


def covariance(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1]))
    return root @ root.mT + 0.3 * np.eye(shape[-1])


@given(
    seed=st.integers(0, 10**6),
    n_dims=st.integers(1, 4),
    widths=st.lists(st.integers(1, 5), min_size=1, max_size=3),
    own_noise=st.booleans(),
    own_prior=st.booleans(),
    gaps=st.sampled_from([0, 0.3, 0.9]),
)
def test_equals_conditioning_the_joint_gaussian(seed, n_dims, widths, own_noise, own_prior, gaps):
    rng, n_cells = np.random.default_rng(seed), 6
    lead = (n_cells,) if own_prior else ()
    prior = Prior(rng.normal(size=(*lead, n_dims)), covariance(rng, *lead, n_dims))
    sensors = []
    for width in widths:
        readings = rng.normal(size=(n_cells, 3, width))
        readings[rng.random(readings.shape) < gaps] = np.nan
        noise = covariance(rng, *((n_cells,) if own_noise else ()), width)
        sensors.append((readings, noise, rng.normal(size=(width, n_dims))))
    evidence = [
        pool_readings(Replicates.of(readings), np.arange(n_cells), *rest) for readings, *rest in sensors
    ]
    result, covariances = posterior.solve(prior, evidence), posterior.covariances(prior, evidence)

    for cell in range(n_cells):
        mean, spread = prior[cell].mean, prior[cell].covariance
        values = np.concatenate([readings[cell].ravel() for readings, _, _ in sensors])
        seen = ~np.isnan(values)
        matrix = np.vstack([np.tile(observation, (3, 1)) for _, _, observation in sensors])[seen]
        noises = [noise[cell] if own_noise else noise for _, noise, _ in sensors for _ in range(3)]
        total = matrix @ spread @ matrix.T + linalg.block_diag(*noises)[np.ix_(seen, seen)]
        gain = spread @ matrix.T @ np.linalg.inv(total)
        assert_allclose(result.mean[cell], mean + gain @ (values[seen] - matrix @ mean), atol=1e-8)
        assert_allclose(covariances[cell], spread - gain @ matrix @ spread, atol=1e-8)
        assert_allclose(result.shares[cell].sum(), np.trace(gain @ matrix) / n_dims, atol=1e-8)


def test_chunks_do_not_change_the_result(monkeypatch):
    rng = np.random.default_rng(0)
    readings = rng.normal(size=(2, 200, 6, 3))
    readings[rng.random((2, 200, 6)) < 0.5] = np.nan
    evidence = [
        pool_readings(Replicates.of(each), np.arange(200), covariance(rng, 3), np.eye(3)) for each in readings
    ]
    prior = Prior(np.zeros(3), np.eye(3))
    whole = posterior.solve(prior, evidence).mean, posterior.covariances(prior, evidence)
    monkeypatch.setattr(posterior, "_CHUNK_VALUES", 150)
    assert_allclose(posterior.solve(prior, evidence).mean, whole[0])
    assert_allclose(posterior.covariances(prior, evidence), whole[1])
