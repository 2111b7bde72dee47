"""The reward model of the doubly robust estimate. A poor one widens the interval, but cannot bias it."""

import numpy as np

FOLDS = 5
MOST_ROWS = 20_000  # in one fit; more would hardly narrow the interval
PENALTIES = np.geomspace(1e3, 1e-6, 28)  # as shares of the largest eigenvalue of X'X; a tie goes to the first
CAUTION = 1.4  # on the degrees of freedom, as plain GCV overfits small samples (Kim and Gu, 2004)


def cross_fitted(contexts: np.ndarray, rewards: np.ndarray, known: np.ndarray) -> np.ndarray:
    """[rows] Predictions from the rows that are `known`. Each comes from a fit that never saw its own row."""
    order = np.random.RandomState(0).permutation(len(rewards))
    folds, predicted = np.arange(len(order)) % FOLDS, np.zeros(len(order))
    for fold in range(FOLDS):
        held_out, others = order[folds == fold], order[(folds != fold) & known[order]][:MOST_ROWS]
        if len(others):
            coef, intercept = ridge(contexts[others].astype(float), rewards[others])
            predicted[held_out] = contexts[held_out] @ coef.astype(contexts.dtype) + intercept
    return predicted


def ridge(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients and intercept, with the penalty that generalised cross-validation prefers."""
    centre, mean = X.mean(0), y.mean()
    X, y, wide = X - centre, y - mean, X.shape[1] > len(X)
    # X'X and XX' have the same eigenvalues, so the smaller one serves.
    spectrum, basis = np.linalg.eigh(X @ X.T if wide else X.T @ X)
    if not spectrum[-1] > 0:
        return np.zeros_like(centre), mean
    parts, penalties = (y if wide else y @ X) @ basis, PENALTIES[:, None] * spectrum[-1]
    solutions = parts / (spectrum + penalties)  # [penalties, directions]
    explained = solutions**2 * (spectrum + 2 * penalties) @ (spectrum if wide else np.ones_like(spectrum))
    freedom = len(y) - CAUTION * (1 + (spectrum / (spectrum + penalties)).sum(1))
    scores = np.divide(y @ y - explained, freedom**2, out=np.full(len(freedom), np.inf), where=freedom > 0)
    solution = basis @ solutions[scores.argmin()]
    coef = solution @ X if wide else solution
    return coef, mean - centre @ coef
