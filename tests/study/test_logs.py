from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

import jaxbandit as jb
from jaxbandit import cli
from jaxbandit.environments import Log
from jaxbandit.offpolicy import evaluate
from jaxbandit.policies import Constant
from tests.logs import simulated
from tests.study.small import write

STORED = Path(__file__).parent / "format-1-log"  # never regenerate it
HEAD = 'trials = 3\ncheckpoints = 4\n[environment]\nkind = "log"\npath = "log.csv"\narms = 3\n'
CONSTANTS = '[[policy]]\nkind = "constant"\narm = [1, 0, 2]\n'


@pytest.fixture
def folder(tmp_path):
    rows = simulated()
    rows.assign(reward=rows["reward"] - rows["arm"]).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path


def test_a_study_shows_values_and_estimates_and_never_a_regret(folder):
    run = CliRunner().invoke(cli.app, ["run", str(write(folder, HEAD + CONSTANTS)), "--out", str(folder / "out")])
    assert run.exit_code == 0, run.exception
    page, summary = ((folder / "out" / name).read_text("utf-8") for name in ("report.html", "summary.csv"))
    assert "regret" not in (page + summary + run.output + "".join(map(str, folder.glob("out/*")))).replace(
        folder.name, ""
    )
    assert "doubly robust" in page and "never logged (constant, arm = 2)" in page and "95% intervals" in run.output
    assert (folder / "out" / "value.png").exists()

    log, table = Log(folder / "log.csv", arms=3), jb.load(folder / "out").summary().set_index("arm")
    alone, expected = jb.simulate(log, Constant(0), trials=3), evaluate(log, Constant(0)).as_columns()
    assert table.loc[0, ["value", "matched"]].tolist() == [alone.value_mean, alone.matched[:, -1].mean()]
    assert table.loc[0, list(expected)].to_dict() == expected
    assert table.loc[2, ["value", "ips", "snips", "dr"]].isna().all() and table.loc[2, "matched"] == 0


def test_tuning_picks_the_highest_value_and_reports_on_other_rows(folder):
    results = jb.run(write(folder, HEAD + CONSTANTS + "tune = true\n"))
    (row,) = results.summary().to_dict("records")
    reported = Log(folder / "log.csv", arms=3).split()[1]
    assert (row["arm"], row["horizon"], row["ips"]) == (0, 300, evaluate(reported, Constant(0)).ips.value)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ('[[figure]]\nname = "f"', "does not tell the regret; its measures are 'value' and 'matched'"),
        ('[[figure]]\nname = "f"\nkind = "contrast"', "share their rows"),
        ('[[claim]]\nclaim = "c"\npublished = ""\ntest = "between"\nlow = 0\nmeasure = "value"', "share their rows"),
        ('[[environment]]\nkind = "cube"', "cannot share a study"),
        ('[[policy]]\nkind = "oracle"', "must be told the parameters"),
    ],
)
def test_what_a_log_cannot_tell_is_refused(folder, extra, message):
    with pytest.raises(jb.InputError, match=message):
        jb.run(write(folder, HEAD.replace("[environment]", "[[environment]]") + CONSTANTS + extra))


def test_a_stored_study_of_a_log_opens_whole():
    results, written = jb.load(STORED), pd.read_csv(STORED / "summary.csv")
    numbers = written.select_dtypes("number").columns.drop("knows")
    np.testing.assert_allclose(results.summary()[numbers].astype(float), written[numbers], rtol=1e-12)
    tidy = pd.read_parquet(STORED / "curves").sort_values(["trial", "round"])
    for row, result in zip(results.rows, results, strict=True):
        stored = tidy[tidy["run"] == row.run]
        np.testing.assert_array_equal(result.value.ravel(), stored["reward"] / stored["matched"])
    assert results[0].weights.shape == (3, 2) and len(results.estimates()) == 9
    assert "regret" not in results.curves() and "doubly robust" in results._repr_html_()


def test_plots_of_a_log_show_the_value_and_claim_no_interval():
    results = jb.load(STORED)
    ax = jb.plot.against(results, "arm", Figure().add_subplot())
    np.testing.assert_array_equal(ax.lines[0].get_ydata().astype(float), results.summary()["value"][1:])
    ax = jb.plot.curves(results, Figure().add_subplot())
    np.testing.assert_array_equal([line.get_ydata()[-1] for line in ax.lines], results.summary()["value"])
    assert "not a confidence interval" in ax.get_legend().get_title().get_text()
    for refused in (results.compare, lambda: jb.plot.contrast(results)):
        with pytest.raises(jb.InputError, match="share their rows"):
            refused()


def test_a_log_that_cannot_be_replayed_gets_its_cause_and_no_empty_figure(tmp_path):
    from jaxbandit.report.page import write_report

    greedy = Log(data=simulated().assign(propensity=1.0))
    section = write_report(jb.sweep(greedy, Constant(0), trials=2, progress=False), tmp_path)
    assert not section.drawings and len(section.estimates) == 3
    assert section.notices[0].startswith("This log cannot be replayed: by its propensities")
