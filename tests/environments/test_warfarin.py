import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.environments import Warfarin
from tests.environments.patients import as_csv, invent

pytestmark = pytest.mark.filterwarnings("ignore:.*the published table has")
TABLE, MATRIX = invent()


@pytest.fixture
def path(tmp_path):
    (tmp_path / "iwpc.csv").write_text(as_csv(TABLE))
    return tmp_path / "iwpc.csv"


def patients_met(env, rounds, seed=0):
    instance, keys = env.init(jax.random.key(seed)), jax.random.split(jax.random.key(1), rounds)
    drawn = jax.jit(jax.vmap(lambda key, t: env.draw(instance, key, t)))(keys, jnp.arange(rounds))
    patients = np.abs(np.asarray(drawn.context)[:, None] - MATRIX[:, :-1]).sum(-1).argmin(1)
    np.testing.assert_array_equal(drawn.rewards, np.eye(3)[MATRIX[patients, -1].astype(int)] - 1 + env.reward)
    return patients.tolist()


def test_each_way_of_sampling(path):
    everyone = list(range(len(MATRIX)))
    assert patients_met(Warfarin(path, sample="in-order", reward=1), len(MATRIX)) == everyone
    first, second = (patients_met(Warfarin(path, sample="shuffle"), len(MATRIX), seed) for seed in (0, 1))
    assert sorted(first) == sorted(second) == everyone
    assert everyone != first != second
    counts = np.bincount(patients_met(Warfarin(path), 200 * len(MATRIX)), minlength=len(MATRIX))
    assert np.abs(counts - 200).max() < 4 * np.sqrt(200)


def test_unit_rows_keep_their_direction(path):
    rows = MATRIX[:, :-1]
    np.testing.assert_allclose(Warfarin(path, scaling="unit-rows").features * np.hypot.reduce(rows, 1)[:, None], rows)


def test_one_pass_cannot_outlast_the_patients(path):
    with pytest.raises(jb.InputError, match="more than the 21 patients"):
        jb.simulate(Warfarin(path, sample="shuffle"), jb.policies.Uniform(), horizon=22, trials=1)


def test_doctors_and_oracle_make_the_known_mistakes(warfarin_folder):
    env = Warfarin(warfarin_folder / "course_export.csv", sample="in-order")
    for policy, wrong in ((jb.policies.Constant(arm=1), 2536), (jb.policies.Oracle(), 1744)):
        result = jb.simulate(env, policy, horizon=5528, trials=1)
        assert result.regret[0, -1] == wrong
        assert result.confusion[0].sum(1).tolist() == [1835, 2992, 701]


def test_it_keeps_the_contract_of_environments(path):
    jb.testing.check_environment(Warfarin(path))


def test_covariates_go_by_their_names(path):
    env = Warfarin(path)
    column = dict(zip(env.feature_names, env.features.T, strict=True))
    assert len(column) == 93
    assert column["Height (cm)"].min() > 90 and set(column["Height (cm) is missing"]) == {0, 1}
    assert env.feature_names[54] == "Amiodarone (Cordarone)"  # where the dosing formulas look for it


def test_tuning_sets_patients_aside_however_they_are_drawn(path):
    tuning, reported = (set(patients_met(half, 300)) for half in Warfarin(path).split())
    assert not tuning & reported and len(tuning | reported) == len(MATRIX)
    tuning, reported = (set(patients_met(half, half.size)) for half in Warfarin(path, sample="shuffle").split())
    assert not tuning & reported and len(tuning | reported) == len(MATRIX)
