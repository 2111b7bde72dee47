"""Tests a study's claims on its results, and checks beforehand that its claims and figures can be made."""

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jaxbandit.settings import InputError, require_known
from jaxbandit.simulation.job import checkpoint_rounds
from jaxbandit.simulation.result import standard_error
from jaxbandit.study import measures
from jaxbandit.study.presentation import Claim, Figure, Selection
from jaxbandit.study.record import ResolvedStudy, Row
from jaxbandit.study.results import Results, name_of, select
from jaxbandit.study.statistics import Sample
from jaxbandit.study.tables import as_text

STANDARD_ERRORS = 4  # by which a mean may differ from a published one
Verdict = tuple[str, bool]  # what was measured, and whether the claim holds


def judge(results: Results) -> pd.DataFrame:
    """A row for each claim: `claim`, `published`, `measured` and `holds`."""
    claims = results.record.study.presentation.claim
    rows = [(claim.claim, claim.published, *TESTS[claim.test](claim, results)) for claim in claims]
    return pd.DataFrame(rows, columns=["claim", "published", "measured", "holds"]).astype({"holds": bool})


def check_references(rows: Sequence[Row], study: ResolvedStudy) -> None:
    """Refuse, before any work, a figure or claim that needs what the study will not produce."""
    try:
        for figure in study.presentation.figure:
            owner = f"figure {figure.name!r}"
            _check_figure(figure, _selected(rows, figure.where), study)
        for claim in study.presentation.claim:
            owner = f"claim {claim.claim!r}"
            _check_claim(claim, rows, study)
    except InputError as error:
        raise InputError(f"{owner}: {error}") from None


def _check_figure(figure: Figure, rows: list[Row], study: ResolvedStudy) -> None:
    if figure.kind == "features":
        if not all(row.data for row in rows):
            raise InputError("only data have features with names")
        return
    if study.replayed and figure.kind == "contrast":
        raise InputError("a contrast needs independent trials, and those on a log share their rows")
    for measure in {"confusion": ["confusion"], "heatmap": []}.get(figure.kind, figure.measures):
        _require_measure(measure, rows, study, curve=figure.kind == "curves")
        if figure.kind == "against" and _count_values(measure, rows[0]) != 1:
            raise InputError(f"{measure!r} is several numbers, where one is needed")
    for name in figure.axes:
        if any(row.get(name) is None or isinstance(row.get(name), list) for row in rows):
            raise InputError(f"an axis needs a setting that all its rows have, and {name!r} is not one")
    first = max(checkpoint_rounds(study.checkpoints, horizon)[0] for horizon in {row.horizon for row in rows})
    if figure.until and figure.until < first:
        raise InputError(f"until = {figure.until} comes before the first checkpoint, round {first}")
    if figure.kind == "contrast" and set(pd.Series([row.problem for row in rows]).value_counts()) != {2}:
        raise InputError("a contrast needs exactly two rows on each environment; choose them with `where`")


def _check_claim(claim: Claim, all_rows: Sequence[Row], study: ResolvedStudy) -> None:
    if study.replayed:
        raise InputError("a claim needs independent trials, and those on a log share their rows")
    rows = involved = _selected(all_rows, claim.of)
    if claim.test == "below":
        if not (pairs := _pairs(claim, all_rows)):
            raise InputError("no row of `of` shares an environment with another row of `against`")
        involved = [row for pair in pairs for row in pair]
    for measure in filter(None, (claim.measure, claim.against_measure)):
        _require_measure(measure, involved, study, curve=bool(claim.rounds))
    for horizon in {row.horizon for row in involved}:
        if absent := set(claim.rounds) - set(checkpoint_rounds(study.checkpoints, horizon).tolist()):
            raise InputError(f"round {min(absent)} is not a checkpoint")
    counts = [_count_values(claim.measure, row) for row in rows]
    if claim.against_measure and counts != [_count_values(claim.against_measure, row) for row in rows]:
        raise InputError(f"{claim.measure!r} and {claim.against_measure!r} differ in shape")
    if all(counts):
        count = sum(counts) * max(1, len(claim.rounds))
        if claim.test == "near" and count != len(claim.values):
            raise InputError(f"it has {len(claim.values)} `values` for {count} measurements")
        if claim.test == "spread" and count < 2:
            raise InputError("a spread needs at least two measurements")
    if claim.test == "growth":
        if set(counts) != {1}:
            raise InputError(f"{claim.measure!r} is several numbers, where one is needed")
        values = [row.get(claim.over) for row in rows] if claim.over != "round" else claim.rounds
        if not all(isinstance(value, int | float) and 0 < value < math.inf for value in values) or len({*values}) < 2:
            raise InputError(f"growth over {claim.over!r} needs rows with at least two positive values of it")


def _selected(rows: Sequence[Row], selection: Selection) -> list[Row]:
    """Each value of a list must pick a row, or a misspelt name would quietly narrow a claim."""
    listed = [{name: value} for name, values in selection.items() if isinstance(values, list) for value in values]
    for each in (*listed, selection):
        if not select(rows, each):
            raise InputError(f"no row of the study has {each}")
    return select(rows, selection)


def _require_measure(measure: str, rows: list[Row], study: ResolvedStudy, curve: bool) -> None:
    measures.require_fitting(measure, study.replayed)
    curves = measures.OF_LOGS if study.replayed else measures.CURVES
    require_known("measure", measure, [*curves, *study.diagnostics, *measures.AT_HORIZON])
    if measure in measures.AT_HORIZON and not all(row.arm_names for row in rows):
        raise InputError(f"only labelled data have the measure {measure!r}")
    if measure == "error-rate" and any(row.graded for row in rows):
        raise InputError("with costs or reward columns, regret does not count errors; use the measure 'mean-regret'")
    if measure in measures.AT_HORIZON and curve:
        raise InputError(f"{measure!r} is known only at the horizon")


def _count_values(measure: str, row: Row) -> int:
    """How many numbers a measure is; 0 if that is one for each arm and the row does not say how many there are."""
    arms = len(row.arm_names or []) or row.environment.get("arms") or 0
    arms = len(arms) if isinstance(arms, list) else arms  # a log lists their names
    return {"confusion": arms**2, measures.PULLS: arms}.get(measure, 1)


def _pairs(claim: Claim, rows: Sequence[Row]) -> list[tuple[Row, Row]]:
    """Each row of a claim with each rival on the same draws; or with itself, to compare two of its measures."""
    own = _selected(rows, claim.of)
    if claim.against_measure:
        return [(row, row) for row in own]
    rivals = _selected(rows, claim.against)
    rivals = rivals if claim.against else [row for row in rivals if row not in own]
    return [
        (row, rival) for row, rival in itertools.product(own, rivals) if row.problem == rival.problem and row != rival
    ]


def _samples(claim: Claim, results: Results, row: Row, measure: str) -> list[tuple[int, Sample]]:
    """The round and its sample, for each of the claim's rounds and each of the measure's numbers."""
    result = results.read(row)
    return [
        (t, measures.sample(result, measure, each, np.searchsorted(result.rounds, t)))
        for t in claim.rounds or [row.horizon]
        for each in measures.at_round(result, measure, t).T
    ]


def _all_samples(claim: Claim, results: Results) -> list[np.ndarray]:
    rows = select(results.rows, claim.of)
    return [each.values for row in rows for _, each in _samples(claim, results, row, claim.measure)]


def _number(value: float) -> str:
    return as_text(float(f"{value:.3g}")) or "not a number"


def _span(values: np.ndarray, text: Callable[[float], str] = _number) -> str:
    return " to ".join(dict.fromkeys(map(text, (values.min(), values.max()))))


def _within(claim: Claim, values: ArrayLike) -> bool:
    low, high = -np.inf if claim.low is None else claim.low, np.inf if claim.high is None else claim.high
    return bool(np.all(np.less_equal(low, values) & np.less_equal(values, high)))


def _below(claim: Claim, results: Results) -> Verdict:
    """Each row is below each rival on the same draws, by a paired 95% interval."""
    outcomes = []
    for row, rival in _pairs(claim, results.rows):
        names = (claim.measure, claim.against_measure) if claim.against_measure else (name_of(row), name_of(rival))
        rival_samples = _samples(claim, results, rival, claim.against_measure or claim.measure)
        for (t, own), (_, other) in zip(_samples(claim, results, row, claim.measure), rival_samples, strict=True):
            gaps = own.minus(other)
            failed = not gaps.mean() + gaps.half_width() < 0
            text = f"{names[0]} {_number(float(own.mean()))} against {names[1]} {_number(float(other.mean()))}"
            place = [name_of(row, row.problem_labels), f"round {t}" * bool(claim.rounds)]
            place += ["one trial gives no interval"] * (len(gaps.values) == 1)
            text += f" ({', '.join(filter(None, place))})" * any(place)
            outcomes.append((failed, float(own.mean()) / max(float(other.mean()), 1e-30), text))
    held, (_, _, closest) = sum(not failed for failed, _, _ in outcomes), max(outcomes)
    measured = closest if len(outcomes) == 1 else f"{held} of {len(outcomes)} comparisons; worst: {closest}"
    return measured, held == len(outcomes)


def _near(claim: Claim, results: Results) -> Verdict:
    """Means lie within `tolerance` plus 4 combined standard errors of `values`; medians within that share of them."""
    samples = _all_samples(claim, results)
    measured = np.array([np.median(each) if claim.median else each.mean() for each in samples])
    text = ", ".join(map(_number, measured))
    if len(samples) != len(claim.values):
        return f"{text}: {len(samples)} measurements for {len(claim.values)} values", False
    if claim.median:
        allowed = claim.tolerance * np.abs(claim.values)
    else:  # the published mean has the same spread as ours, over its own number of trials
        published_trials = claim.published_trials or np.inf
        errors = np.array([standard_error(each) * np.sqrt(1 + len(each) / published_trials) for each in samples])
        allowed = claim.tolerance + STANDARD_ERRORS * np.nan_to_num(errors)
    return text, bool(np.all(np.abs(measured - claim.values) <= allowed + 1e-9))


def _between(claim: Claim, results: Results) -> Verdict:
    """Every mean lies from `low` to `high`."""
    means = np.array([each.mean() for each in _all_samples(claim, results)])
    return _span(means), _within(claim, means)


def _spread(claim: Claim, results: Results) -> Verdict:
    """The largest mean over the smallest lies from `low` to `high`."""
    means = np.array([each.mean() for each in _all_samples(claim, results)])
    if not means.min() > 0:
        return f"{_span(means)}, which gives no ratio", False
    ratio = means.max() / means.min()
    return f"{_span(means)}, a factor of {ratio:.2f}", _within(claim, ratio)


def _growth(claim: Claim, results: Results) -> Verdict:
    """The exponent of a power law, fitted over `rounds` or over a setting, lies from `low` to `high`."""
    rows = select(results.rows, claim.of)
    means = np.reshape([each.mean() for each in _all_samples(claim, results)], (len(rows), -1))
    if not (means > 0).all():
        return "no power law fits means that are not all positive", False
    x, y = (claim.rounds, means.T) if claim.over == "round" else ([row.get(claim.over) for row in rows], means)
    exponents = np.polyfit(np.log(x), np.log(y), 1)[0]
    return f"grows as {claim.over}^{_span(exponents, '{:.2f}'.format)}", _within(claim, exponents)


TESTS: dict[str, Callable[[Claim, Results], Verdict]] = {
    "below": _below,
    "near": _near,
    "between": _between,
    "spread": _spread,
    "growth": _growth,
}
