"""A pandas DataFrame or an xarray Dataset as a data file, so that one set of rules reads both."""

from typing import Any, NamedTuple

import numpy as np

from hode.core.data.header import places_of
from hode.core.errors import InputError


class MemoryFile(NamedTuple):
    """The content of a data file that is on no disk."""

    name: str
    content: bytes


def as_file(data: Any, time: object, is_field: bool) -> MemoryFile:
    """Return a Dataset that is a field as NetCDF, and anything else as CSV at full precision.

    An index becomes a column. Without a name of its own, it is the `time` if no column is.
    Durations other than the time count in days.
    """
    import pandas as pd

    if hasattr(data, "data_vars"):
        if is_field:
            has_complex = any(one.dtype.kind == "c" for one in data.data_vars.values())
            options = {"engine": "netcdf4", "auto_complex": True} if has_complex else {}
            return MemoryFile("Dataset.nc", bytes(data.to_netcdf(**options)))
        data = data.to_dataframe()
    if not isinstance(data, pd.DataFrame):
        raise InputError(
            f"data: expected a pandas DataFrame or an xarray Dataset, not {type(data).__name__}"
        )
    if data.columns.nlevels > 1:
        raise InputError("data: the DataFrame's columns have several levels; give each one name")
    counts_rows = isinstance(data.index, pd.RangeIndex) or data.index.dtype.kind in "iu"
    if data.index.names == [None] and not counts_rows and isinstance(time, str):
        data = data if places_of([*map(str, data.columns)], time, ()) else data.rename_axis(time)
    levels = [name for name in data.index.names if name is not None and name not in data.columns]
    if len(set(levels)) < len(levels):
        raise InputError("data: two levels of the DataFrame's index have one name")
    data = data.reset_index(levels)
    for place, kind in enumerate(data.dtypes):
        if kind.kind == "b":
            data.isetitem(place, data.iloc[:, place].astype(float).to_numpy())
        elif isinstance(kind, pd.PeriodDtype):
            data.isetitem(place, data.iloc[:, place].dt.start_time.to_numpy())
        elif kind.kind == "m" and time and data.columns[place] not in np.ravel([time]).tolist():
            data.isetitem(place, (data.iloc[:, place] / pd.Timedelta(days=1)).to_numpy())
    return MemoryFile("DataFrame.csv", data.to_csv(index=False, na_rep="NA").encode("utf-8-sig"))
