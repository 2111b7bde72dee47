"""From the IWPC warfarin table to the 93 covariates and three dose classes of Bastani and Bayati."""

import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from jaxbandit.data import sheets
from jaxbandit.data.cells import is_missing, plain, require_cells, to_numbers, to_zero_or_one
from jaxbandit.data.doses import HIGH_DOSE, LOW_DOSE
from jaxbandit.settings import InputError

LARGEST_FILE = 2**26  # bytes
PATIENTS = 5528  # of the published table, with a known dose
COVARIATES = 93
HEIGHT, WEIGHT = 16, 18  # the two that are not indicators
MEASUREMENTS = {HEIGHT: "Height (cm)", WEIGHT: "Weight (kg)"}
DOSE = "Therapeutic Dose of Warfarin"
LIMITS = {"Height (cm)": (90, 250), "Weight (kg)": (15, 350), DOSE: (0.5, 500)}  # outside them, the unit is wrong

AGES = ["60 - 69", "50 - 59", "40 - 49", "70 - 79", "30 - 39", "80 - 89", "90+", "20 - 29", "10 - 19"]
DEMOGRAPHICS = {
    "Gender": ["male", "female"],
    "Race": ["White", "Black or African American", "Asian"],
    "Ethnicity": ["not Hispanic or Latino", "Hispanic or Latino"],
    "Age": AGES,
}
INDICATION = "Indication for Warfarin Treatment"
# Each gives "is yes" and "is missing", but for three whose other indicator would be constant or a repeat.
BOTH, YES, MISSING = [0, 1], [0], [1]
YES_OR_NO = {
    "Diabetes": BOTH,
    "Congestive Heart Failure and/or Cardiomyopathy": BOTH,
    "Valve Replacement": BOTH,
    "Aspirin": BOTH,
    "Acetaminophen or Paracetamol (Tylenol)": BOTH,
    "Was Dose of Acetaminophen or Paracetamol (Tylenol) >1300mg/day": BOTH,
    "Simvastatin (Zocor)": BOTH,
    "Atorvastatin (Lipitor)": BOTH,
    "Fluvastatin (Lescol)": BOTH,
    "Lovastatin (Mevacor)": BOTH,
    "Pravastatin (Pravachol)": BOTH,
    "Rosuvastatin (Crestor)": BOTH,
    "Cerivastatin (Baycol)": MISSING,
    "Amiodarone (Cordarone)": BOTH,
    "Carbamazepine (Tegretol)": BOTH,
    "Phenytoin (Dilantin)": BOTH,
    "Rifampin or Rifampicin": YES,
    "Sulfonamide Antibiotics": BOTH,
    "Macrolide Antibiotics": YES,
    "Anti-fungal Azoles": BOTH,
    "Herbal Medications, Vitamins, Supplements": BOTH,
    "Current Smoker": BOTH,
}
CYP2C9 = ["*1/*1", "*1/*3", "*1/*2", "*2/*2", "*2/*3", "*3/*3", "*1/*5", "*1/*13", "*1/*14", "*1/*11", "*1/*6"]
GENOTYPES = {
    "Cyp2C9 genotypes": CYP2C9,
    "VKORC1 genotype: -1639": ["A/G", "A/A", "G/G"],
    "VKORC1 genotype: 497": ["G/T", "T/T", "G/G"],
    "VKORC1 genotype: 1542": ["C/G", "C/C", "G/G"],
    "VKORC1 genotype: 3730": ["A/G", "G/G", "A/A"],
}
USED_COLUMNS = (DOSE, INDICATION, *DEMOGRAPHICS, *MEASUREMENTS.values(), *YES_OR_NO, *GENOTYPES)

# A spreadsheet takes the ages 10 - 19 for October 2019 (its day 43739), or for the 19th of October.
TEENS_AS_DATE = re.compile(
    r"(oct\w*\W*(20)?19|19\W*oct\w*\W*\d*|0?1\W*oct\w*\W*(20)?19|43739(\.0)?"
    r"|2019-10-01|\d{4}-10-19|(10/0?1|0?1[./]10)[./](20)?19|(10/19|19[./]10)[./]\d+)([ t]0?0:00(:00)?)?"
)
SYNONYMS = {"m": "male", "f": "female", "90": "90+", "90.0": "90+"}


def read_patients(path: str | Path, encoding: str | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the covariates [patients, 93] and dose classes [patients] of those whose dose is known."""
    grids = [sheet.cells for sheet in sheets.read_sheets(path, LARGEST_FILE, encoding)]
    try:
        features, doses = _find_patients(list(map(_without_notes, grids)))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if len(doses) != PATIENTS:  # nothing else shows that whole rows were lost or repeated
        warnings.warn(f"{path} has {len(doses)} patients with a dose; the published table has {PATIENTS}", stacklevel=2)
    return features, doses


def covariate_names() -> tuple[str, ...]:
    def indicators(columns: dict[str, list[str]]) -> list[str]:
        return [f"{name} = {value}" for name, values in columns.items() for value in values]

    return (
        *indicators(DEMOGRAPHICS),
        *(each for name in MEASUREMENTS.values() for each in (name, f"{name} is missing")),
        *indicators({"Indication": list("12345678")}),
        "Indication is missing",
        *((name, f"{name} is missing")[each] for name, kept in YES_OR_NO.items() for each in kept),
        *indicators(GENOTYPES),
    )


def _without_notes(grid: pd.DataFrame) -> pd.DataFrame:
    return sheets.tidy_grid(grid[(sheets.filled_cells(grid, most=2) == 2) & ~sheets.is_comment(grid)])


def _find_patients(grids: list[pd.DataFrame]) -> tuple[np.ndarray, np.ndarray]:
    for grid in grids:
        if (header := _header_row(grid)) is not None:
            return _Table(grid, header).patients()
    largest = max(grids, key=lambda grid: grid.size)
    width = largest.fillna("").ne("").sum(axis=1).median() if len(largest) else 1
    if COVARIATES + 1 <= width <= COVARIATES + 2:
        return _matrix(largest)
    raise InputError(
        f"it is neither the IWPC table, which has a column named {DOSE!r}, nor a matrix of {COVARIATES} covariates "
        f"and the dose class, as its rows have about {width:.0f} of those {COVARIATES + 1} values"
    )


def _header_row(grid: pd.DataFrame) -> int | None:
    """The first row to name several known columns. A data dictionary names just one in each row."""
    known = set(map(plain, USED_COLUMNS))
    for row, cells in grid.head(100).iterrows():
        if len(known & set(map(plain, cells.dropna()))) >= 5:
            return row
    return None


def _category(text: str) -> str:
    """One spelling of a category, whatever its case, spacing and dashes, and the order of a genotype's alleles."""
    text = SYNONYMS.get(text.lower(), text.lower())
    text = "10 - 19" if TEENS_AS_DATE.fullmatch(text) else text
    return "/".join(sorted(re.sub(r"[^\w+*]", "", allele) for allele in text.split("/")))


def _numbers(cells: pd.Series, quantity: str, missing: pd.Series | bool = False) -> pd.Series:
    """These quantities are too small to have their digits grouped, so a comma is always the decimal mark."""
    numbers, (low, high) = to_numbers(cells.str.replace(",", ".")), LIMITS[quantity]
    require_cells(cells, numbers.between(low, high) | missing, f"a number from {low} to {high}")
    return numbers


class _Table:
    """The IWPC table. Patients with no dose are checked too, as a shifted row may only seem to have none."""

    def __init__(self, grid: pd.DataFrame, header: int) -> None:
        self.names = grid.loc[header].fillna("")
        rows = grid.loc[header + 1 :]
        rows = rows[~rows.fillna("").eq(self.names).all(axis=1)]  # the header again, where files were joined
        if rows.empty:
            raise InputError("it has a header, but no patients")
        sheets.require_aligned_rows(rows, needed=max(self.positions(name)[0] for name in USED_COLUMNS))
        self.rows = rows.fillna("")

    def patients(self) -> tuple[np.ndarray, np.ndarray]:
        dose = self.numbers(DOSE).round(6)  # a spreadsheet's 7 x 3.0 may not be exactly 21
        dosed = dose.notna().to_numpy()
        if not dosed.any():
            raise InputError(f"no patient has a value in column {DOSE!r}")
        if dose.median() < 10:
            raise InputError(f"column {DOSE!r} has the median {dose.median():g}; it must be in mg a week, not a day")
        blocks = [
            *(self.indicators(name, values) for name, values in DEMOGRAPHICS.items()),
            self.measurement(MEASUREMENTS[HEIGHT], dosed, decimals=2),
            self.measurement(MEASUREMENTS[WEIGHT], dosed, decimals=1),
            self.indications(),
            *(self.yes_or_no(name)[:, kept] for name, kept in YES_OR_NO.items()),
            *(self.indicators(name, values) for name, values in GENOTYPES.items()),
        ]
        classes = (dose > LOW_DOSE).to_numpy(np.int32) + (dose >= HIGH_DOSE).to_numpy()
        return np.hstack(blocks, dtype=float)[dosed], classes[dosed]

    def positions(self, name: str) -> pd.Index:
        """A VKORC1 header goes on after its site, and the workbook has "Race (OMB)" for "Race"."""
        names, wanted = self.names.map(plain), plain(name)
        found = names.str.startswith(wanted) if name.startswith("VKORC1") else names.isin([wanted, wanted + "omb"])
        if not found.any():
            raise InputError(f"no column is named {name!r}")
        return self.names.index[found]

    def column(self, name: str) -> pd.Series:
        first, *others = self.positions(name)
        for other in others:
            if not self.rows[other].equals(self.rows[first]):
                raise InputError(f"columns {first} and {other} are both named {name!r}, and they differ")
        cells = self.rows[first].astype(str).rename(self.names[first])
        if len(cells) >= PATIENTS and is_missing(cells).all():  # a part of the table may well lack a column's values
            raise InputError(f"column {name!r} is empty")
        return cells

    def indicators(self, name: str, values: list[str]) -> np.ndarray:
        cells = self.column(name)
        spelt = cells.map({cell: _category(cell) for cell in cells.unique()})
        indicators = np.column_stack([spelt == _category(value) for value in values])
        require_cells(cells, is_missing(cells) | indicators.any(1), f"one of {', '.join(values)}")
        return indicators

    def numbers(self, name: str) -> pd.Series:
        cells = self.column(name)
        return _numbers(cells, name, is_missing(cells))

    def measurement(self, name: str, dosed: np.ndarray, decimals: int) -> np.ndarray:
        """The value, or the median if it is missing; and whether it is. Halves round up, as in the authors' matrix."""
        values = np.floor(self.numbers(name) * 10**decimals + 0.5) / 10**decimals
        if values[dosed].isna().all():
            raise InputError(f"column {name!r} is empty")
        return np.column_stack([values.fillna(values[dosed].median()), values.isna()])

    def indications(self) -> np.ndarray:
        """A spreadsheet with a decimal comma turns the codes 1,2 into the number 1.2."""
        cells = self.column(INDICATION)
        listed = cells.str.fullmatch(r"[1-8]([.,]0+|\.[1-8]|(\s*([;,]|or)\s*[1-8])*)", case=False)
        require_cells(cells, listed | is_missing(cells), "codes from 1 to 8, joined by ';'")
        return np.column_stack([*(cells.str.contains(str(code)) for code in range(1, 9)), ~listed])

    def yes_or_no(self, name: str) -> np.ndarray:
        cells = self.column(name)
        answers, missing = to_zero_or_one(cells), is_missing(cells)
        require_cells(cells, answers.notna() | missing, "0 or 1")
        return np.column_stack([answers == 1, missing])


def _matrix(grid: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The authors' matrix, which may have gained a header and an index."""
    if len(grid) > 1 and to_zero_or_one(grid.iloc[0].fillna("")).isna().mean() > 0.5:
        grid = grid.iloc[1:]
    sheets.require_aligned_rows(grid, needed=COVARIATES + 1)
    grid = grid.fillna("").astype(str)
    grid = grid.loc[:, grid.ne("").any()]
    if grid.shape[1] == COVARIATES + 2 and grid.iloc[:, 0].is_unique:
        grid = grid.iloc[:, 1:]
    if grid.shape[1] != COVARIATES + 1:
        raise InputError(f"it has {grid.shape[1]} columns; the matrix has {COVARIATES} covariates and the dose class")

    *covariates, classes = (cells for _, cells in grid.items())
    columns = []
    for index, cells in enumerate(covariates):
        numbers = _numbers(cells, MEASUREMENTS[index]) if index in MEASUREMENTS else to_zero_or_one(cells)
        require_cells(cells, numbers.notna(), "0 or 1")
        columns.append(numbers)
    doses = to_numbers(classes)
    require_cells(classes, doses.isin([0, 1, 2]), "the dose class 0, 1 or 2")
    return np.column_stack(columns), doses.to_numpy(np.int32)
