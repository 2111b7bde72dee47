"""The settings that say how to read a user's own rows, for tables and logs alike."""

import html
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np

from jaxbandit.environments.dataset import Dataset, derived
from jaxbandit.settings import InputError

if TYPE_CHECKING:
    from jaxbandit.data.columns import Categories, Columns

Names = tuple[str, ...]
MOST_NOTES = 30  # in a notebook


class UserTable(Dataset):
    """Rows from a file or from memory. `load` calls `read`, takes the columns it needs, and has the rest `encoded`.

    Attributes:
        path: a CSV, TSV, Parquet or workbook file.
        data: in its place, a DataFrame, a mapping from names to columns, or an array [rows, columns].
        features, drop: the columns to use as features, or those not to use.
        categorical: columns to take as categories, spelt exactly as they are, even if they hold numbers.
        standardise: give each numeric column mean 0 and standard deviation 1.
        sheet: which of a workbook's, if several fit.
        decimal: the decimal mark, if the numbers do not show it.
    """

    lists: ClassVar[Names] = ("features", "drop", "categorical")  # settings that hold names

    path: str | None = None
    _: KW_ONLY
    data: Any = None
    features: Names | None = None
    drop: Names = ()
    categorical: Names = ()
    standardise: bool = True
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    names: Names = derived(())  # of the features
    remarks: Names = derived(())

    def __post_init__(self) -> None:
        own = vars(self)
        if isinstance(self.path, str | os.PathLike):
            own["path"] = os.fspath(self.path)
        elif self.path is not None and self.data is None:  # given as the first argument
            own["path"], own["data"] = None, self.path
        if self.path is not None and self.data is not None:
            raise InputError(f"{self.kind} takes a `path` or `data`, not both")
        if self.data is not None:
            from jaxbandit.data.columns import as_frame  # loads pandas

            # Beside the fields, so that it is neither traced nor kept alive by compiled programs.
            own["_frame"], own["data"] = as_frame(self.data), None
        if self.path is None and "_frame" not in own:
            raise InputError(f"{self.kind} needs the setting 'path', or from Python `data`")
        self.adopt_arrays()
        for name in self.lists:
            if (value := own[name]) is not None:
                own[name] = tuple(map(str, np.asarray(value, object).ravel()))
        super().__post_init__()
        import pyarrow

        pyarrow.default_memory_pool().release_unused()  # it would hold on to as much as the file's text took

    def adopt_arrays(self) -> None:
        """Turn settings that were given as arrays into columns, with `adopt`."""

    def adopt(self, name: str, column: Any) -> str:
        """Add a column to the data, and return its name."""
        from jaxbandit.data.columns import as_frame

        own, adopted = vars(self), vars(self).get("_adopted", ())
        if self.path is not None:
            raise InputError(f"with a file, {name} must name a column")
        own["_frame"] = as_frame(
            own["_frame"].drop(columns=[name] * (name in adopted), errors="ignore"), **{name: column}
        )
        own["_adopted"] = (*adopted, name)
        return name

    @classmethod
    def holds_array(cls, name: str) -> bool:
        return name in cls.lists or super().holds_array(name)

    def read(self, named: Iterable[str]) -> "Columns":
        """The columns, among which those `named` must be."""
        from jaxbandit.data.columns import read_columns

        named, source = [*named, *(self.features or ())], self.path
        if source is None:  # an array that another has replaced is no feature
            source = vars(self)["_frame"].drop(columns=list(set(vars(self).get("_adopted", ())) - set(named)))
        return read_columns(source, named, self.sheet, self.decimal)

    def encoded(
        self, table: "Columns", reserved: Iterable[str], notes: Iterable[str] = (), label: "Categories | None" = None
    ) -> dict[str, Any]:
        """The derived fields that hold the features. `notes` say what became of the `reserved` columns."""
        from jaxbandit.data.features import encode

        matrix, names, more = encode(
            table, reserved, self.features, self.drop, self.categorical, self.standardise, label
        )
        size = f"{self.path or 'data'}: {len(matrix):,} rows; {len(names):,} features, with an unpenalised intercept"
        return {"matrix": matrix, "names": names, "remarks": (size, *notes, *more, *table.notes)}

    @property
    def feature_names(self) -> Names:
        return self.names

    @property
    def notes(self) -> Names:
        return self.remarks

    def _repr_html_(self) -> str:
        """A notebook shows what became of each column, and the features of the first rows."""
        import pandas as pd

        size, *notes = map(html.escape, self.notes)
        items = [f"<li>{note}</li>" for note in notes[:MOST_NOTES]]
        if len(notes) > MOST_NOTES:
            items.append(f"<li>and {len(notes) - MOST_NOTES:,} more, in <code>notes</code></li>")
        rows = np.arange(self.size)[:5] if self.subset is None else self.subset[:5]
        first = pd.DataFrame(np.asarray(self.matrix[rows]), columns=list(self.names))
        table = first.to_html(index=False, max_cols=12, float_format="{:.3g}".format)
        return f"<p>{size}</p><ul>{''.join(items)}</ul>{table}"
