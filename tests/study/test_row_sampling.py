"""A table is a sample too: more trials cannot make up for which rows it happens to hold."""

import numpy as np
import pytest

import jaxbandit as jb
from jaxbandit.environments import Table
from jaxbandit.policies import Constant, LinUCB, Uniform

pytestmark = pytest.mark.filterwarnings("ignore::jaxbandit.UniformPlayWarning")


def table(seed, rows=891, signal=0.0, **settings):
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(rows, 6))
    label = (signal * features[:, 0] + generator.normal(size=rows) > 0).astype(int)
    return Table(data=features, label=label, **settings)


def compared(env, *policies, trials=100):
    return jb.sweep(env, policies, trials=trials, checkpoints=1, progress=False).compare().iloc[0]


@pytest.mark.parametrize(("tables", "least", "most"), [(30, 0, 4), pytest.param(300, 4, 24, marks=pytest.mark.slow)])
@pytest.mark.parametrize("sample", ["shuffle", "in-order"])
def test_on_coin_flips_about_one_table_in_twenty_is_significant(tables, least, most, sample):
    significant = sum(
        compared(table(seed, sample=sample), LinUCB(), Uniform())["significant"] for seed in range(tables)
    )
    assert least * (sample == "shuffle") <= significant <= most


def test_a_real_gain_is_still_significant():
    assert compared(table(0, signal=0.7), LinUCB(), Uniform())["high"] < 0


def test_a_constant_arm_has_the_binomial_error(tmp_path):
    errors = []
    for seed in range(20):
        jb.sweep(table(seed), Constant(0), trials=2, out=tmp_path / str(seed), progress=False)
        (row,) = jb.load(tmp_path / str(seed)).summary().itertuples()
        errors.append((row.regret_high - row.regret_mean) / 2.02)  # Student's quantile for 40 groups
    assert row.regret_se == 0 and np.mean(errors) == pytest.approx(np.sqrt(891) / 2, rel=0.08)


def test_bands_end_in_the_summarys_interval():
    from matplotlib.figure import Figure

    results = jb.sweep(table(0), LinUCB(), trials=100, progress=False)
    rounds, limits = jb.plot.curves(results, Figure().add_subplot()).collections[0].get_paths()[0].vertices.T
    expected = results.summary().loc[0, ["regret_low", "regret_high"]].to_numpy(float)
    np.testing.assert_allclose(np.unique(limits[rounds == 891]), expected)
