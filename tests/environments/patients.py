"""Invented patients in the shape of the IWPC table, with the covariates that they must give."""

import csv
import io

import numpy as np

from jaxbandit.data import iwpc

DOSE, INDICATION = "Therapeutic Dose of Warfarin", "Indication for Warfarin Treatment"
INDICATIONS = {"3": [3], "1; 2": [1, 2], "4;6": [4, 6], "1 or 2": [1, 2], "7,8": [7, 8], "5": [5], "NA": [9]}
CLASSES = {"21": 0, "49": 2, "21.01": 1, "48.99": 1, "7.5": 0, "35": 1, "70": 2, "NA": None}
CYP2C9 = [(1, 1), (1, 3), (1, 2), (2, 2), (2, 3), (3, 3), (1, 5), (1, 13), (1, 14), (1, 11), (1, 6)]
# By first column: its header, and the values that set it and the next ones.
CATEGORIES = {
    0: ("Gender", ["male", "female"]),
    2: ("Race", ["White", "Black or African American", "Asian"]),
    5: ("Ethnicity", ["not Hispanic or Latino", "Hispanic or Latino"]),
    7: ("Age", ["60 - 69", "50 - 59", "40 - 49", "70 - 79", "30 - 39", "80 - 89", "90+", "20 - 29", "10 - 19"]),
    70: ("Cyp2C9 genotypes", [f"*{first}/*{second}" for first, second in CYP2C9]),
    81: ("VKORC1 genotype: -1639 G>A (3673); rs9923231", ["A/G", "A/A", "G/G"]),
    84: ("VKORC1 genotype: 497T>G (5808); rs2884737", ["G/T", "T/T", "G/G"]),
    87: ("VKORC1 genotype: 1542G>C (6853); rs8050894", ["C/G", "C/C", "G/G"]),
    90: ("VKORC1 genotype: 3730 G>A (9041); rs7294", ["A/G", "G/G", "A/A"]),
}
IS_YES = [*range(29, 53, 2), None, 54, 56, 58, 60, 61, 63, 64, 66, 68]
IS_MISSING = [*range(30, 54, 2), 53, 55, 57, 59, None, 62, None, 65, 67, 69]


def invent(count=24, seed=0):
    """Return the table as rows of text, header first, and the matrix [patients with a dose, 94]."""
    rng, matrix = np.random.default_rng(seed), np.zeros((count, 94))
    columns = {"Subject": [f"PA{i}" for i in range(count)], "Medications": ["aspirin, not simvastatin; zinc"] * count}

    def each_of(values):
        return [str(value) for value in rng.permutation(np.resize(values, count))]

    columns[DOSE] = [str(dose) for dose in np.resize(list(CLASSES), count)]
    matrix[:, 93] = [CLASSES[dose] or 0 for dose in columns[DOSE]]
    dosed = np.array(columns[DOSE]) != "NA"
    for first, name, values in ((16, "Height (cm)", [152.4, 167.89, 180.34]), (18, "Weight (kg)", [51.5, 75, 120.2])):
        columns[name] = each_of([*map(str, values), "NA"])
        numbers = np.array([np.nan if cell == "NA" else float(cell) for cell in columns[name]])
        matrix[:, first] = np.nan_to_num(numbers, nan=np.nanmedian(numbers[dosed]))
        matrix[:, first + 1] = np.isnan(numbers)
    columns[INDICATION] = each_of(list(INDICATIONS))
    for patient, cell in enumerate(columns[INDICATION]):
        matrix[patient, 19 + np.array(INDICATIONS[cell])] = 1
    for name, yes, missing in zip(iwpc.YES_OR_NO, IS_YES, IS_MISSING, strict=True):
        columns[name] = each_of(["0", "1", "NA"])
        for column, value in ((yes, "1"), (missing, "NA")):
            if column:
                matrix[:, column] = np.array(columns[name]) == value
    for first, (name, values) in CATEGORIES.items():
        columns[name] = each_of([*values, "NA"])
        matrix[:, first : first + len(values)] = np.array(columns[name])[:, None] == values
    columns["VKORC1 QC genotype: -1639 G>A (3673); rs9923231"] = each_of(["", "A/A"])
    return [list(columns), *map(list, zip(*columns.values(), strict=True))], matrix[dosed]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()
