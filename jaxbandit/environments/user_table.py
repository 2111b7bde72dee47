"""The settings that say how to read a user's own rows, for tables and logs alike."""

import functools
import html
import os
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from jaxbandit.arrays import float_type
from jaxbandit.environments.dataset import Dataset, derived
from jaxbandit.settings import InputError, Size

if TYPE_CHECKING:
    from jaxbandit.data.columns import Categories, Columns
    from jaxbandit.data.encoding import Encoded, Encoding

Names = tuple[str, ...]
MOST_NOTES = 30  # in a notebook
FIT_ROWS = 20, 1000  # the least and the most that a quarter of the rows may be, to fit an encoding in order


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
        encoding: of a text file, if the guess is wrong.
        fit_rows: means, medians and categories come from this many first rows. By default they come from all, or
            with sample="in-order" from the first quarter: at least 20 rows, and at most 1000.
        like: another table or log, whose features and arms these rows are to have.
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
    encoding: str | None = None
    fit_rows: Size | None = None
    like: Any = None
    names: Names = derived(())  # of the features
    arm_names: Names = derived(())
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
        if self.like is not None:
            if not isinstance(self.like, UserTable):
                raise InputError(f"like must be a Table or a Log, not {self.like!r}")
            own["_like"], own["like"] = (self.like.fitted, self.like.arm_names), None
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

    def reads_as(self, other: Self, changed: Iterable[str]) -> bool:
        return super().reads_as(other, changed) and (self._sample == "in-order") == (other._sample == "in-order")

    @classmethod
    def holds_array(cls, name: str) -> bool:
        return name in cls.lists or super().holds_array(name)

    def read(self, named: Iterable[str]) -> "Columns":
        """The columns, among which those `named` must be."""
        from jaxbandit.data.columns import read_columns

        named, source = [*named, *(self.features or ())], self.path
        if source is None:  # an array that another has replaced is no feature
            source = vars(self)["_frame"].drop(columns=list(set(vars(self).get("_adopted", ())) - set(named)))
        return read_columns(source, named, self.sheet, self.decimal, self.encoding)

    def read_arms(self, table: "Columns", name: str, arms: Names | None) -> "Categories":
        from jaxbandit.data.labels import read_label

        if arms is None and "_like" in vars(self):
            arms = vars(self)["_like"][1]
        return read_label(table, name, arms, exact=name in map(table.find, self.categorical))

    def encoded(self, table: "Columns", reserved: Iterable[str], answers: Mapping[str, np.ndarray]) -> "Encoded":
        """The features: the columns named as such, or else all but those `reserved` and those to `drop`."""
        from jaxbandit.data import encoding
        from jaxbandit.data.notes import all_or_faults

        def found(names: Iterable[str]) -> list[str]:
            return all_or_faults(functools.partial(table.find, name) for name in names)

        if "_like" in vars(self):
            return vars(self)["_like"][0].apply(table, float_type())
        reserved, named = set(reserved), found(self.features or ())
        if both := reserved.intersection(named):
            raise InputError(f"column {min(both)!r} cannot be a feature, as it is part of the answer")
        unused = reserved.union(found(self.drop))
        names = [each for each in dict.fromkeys(table.names if self.features is None else named) if each not in unused]
        how: Any = {"categorical": found(self.categorical), "vouched": named, "answers": answers}
        return encoding.fit(table, names, float_type(), standardise=self.standardise, rows=self._fit_rows(table), **how)

    def _fit_rows(self, table: "Columns") -> int:
        usual = int(np.clip(len(table) // 4, *FIT_ROWS)) if self._sample == "in-order" else len(table)
        return min(len(table), self.fit_rows or usual)

    def fields(self, table: "Columns", encoded: "Encoded", arms: Names, notes: Mapping[str, str]) -> dict[str, Any]:
        """The derived fields that all tables have. `notes` say what became of the columns that are no features."""
        fitted, matrix, more = encoded
        text = f"; read as {table.encoding}" + " (guessed; if names look wrong, set `encoding`)" * table.guessed
        size = f"{len(matrix):,} rows; {matrix.shape[1]:,} features, with an unpenalised intercept"
        remarks = [f"{self.path or 'data'}: {size}{text if table.encoding else ''}"]
        remarks += [f"{name}: {note}" for name, note in {**notes, **more}.items()]
        remarks += [f"{name}: left out, as asked" for name in table.names if name not in notes and name not in more]
        if "_like" in vars(self):
            remarks.append("Means, medians and categories are those of the table named as `like`")
        elif (rows := self._fit_rows(table)) < len(table):
            remarks.append(f"Means, medians and categories come from the first {rows:,} rows; `fit_rows` sets how many")
        described = {"names": fitted.names, "arm_names": arms, "remarks": (*remarks, *table.notes)}
        return {"matrix": matrix, "schema": fitted.digest(arms), "_fitted": fitted, **described}

    @property
    def fitted(self) -> "Encoding":
        """How columns became features."""
        return vars(self)["_fitted"]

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
