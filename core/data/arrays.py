"""NPZ, MAT and NetCDF files as named arrays."""

import io
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hode.core.data.timing import Timing
from hode.core.errors import InputError

_HDF5_VERSION = 2  # of MAT files, as SciPy counts
_NUMERIC = re.compile(rb"double|single|logical|u?int[0-9]+")  # MATLAB's classes
_NEGLIGIBLE = 1e-6  # an imaginary part, as a share of the largest value


class StoredArray(NamedTuple):
    """An array of a file, with what the file says about it."""

    values: np.ndarray  # with NaN for what is missing, and no axis of length 1
    dimensions: tuple[str, ...] | None = None  # where the file names them
    timing: Timing = Timing()  # of dates or durations, whose values are then in seconds
    is_longitude: bool = False


Loaders = Mapping[str, Callable[[], StoredArray]]


def is_array_file(path: Path) -> bool:
    """Whether a file's suffix is that of NPZ, MAT or NetCDF."""
    return path.suffix.lower() in _FORMATS


def open_arrays(path: Path, content: bytes) -> Loaders:
    """Return, for each name in a file, a function that reads that array."""
    kind, opener = _FORMATS[path.suffix.lower()]
    try:
        loaders = opener(content)
    except Exception:  # each library has its own ways to fail on a damaged file
        raise InputError(f"{path}: this is not a readable {kind} file") from None
    return {name: partial(_load, f"{path}: '{name}'", load) for name, load in loaders.items()}


def _load(place: str, load: Callable[[], StoredArray]) -> StoredArray:
    """Return an array as floating-point numbers without axes of length 1, and times as seconds."""
    try:
        values, dimensions, timing, is_longitude = load()
    except Exception as error:
        raise InputError(f"{place} cannot be read as numbers: {error}") from None
    if values.dtype.kind == "M" and values.size:
        values = values + np.timedelta64(0, "s")  # months and years have no fixed length
        timing, values = (
            Timing("s", values.min().astype("datetime64[us]").item()),
            values - values.min(),
        )
    if values.dtype.kind == "m" and np.datetime_data(values.dtype)[0] not in "YM":
        timing, values = timing._replace(unit="s"), values / np.timedelta64(1, "s")
    if values.dtype.kind not in "biufc" or not values.size:
        raise InputError(f"{place} does not hold numbers")
    if values.dtype.kind == "c":
        known = values[np.isfinite(values)]
        imaginary = np.abs(known.imag).max(initial=0) > _NEGLIGIBLE * np.abs(known).max(initial=0)
        values = values if imaginary else values.real
    if dimensions:
        dimensions = tuple(d for d, size in zip(dimensions, values.shape, strict=True) if size > 1)
    values = np.squeeze(values).astype(np.result_type(values, float), copy=False)
    return StoredArray(values, dimensions, timing, is_longitude)


def _joined(values: np.ndarray) -> np.ndarray:
    """Return an array of pairs as complex numbers, which HDF5 stores so; any other as it is."""
    if not values.dtype.names:
        return values
    real, imaginary = values.dtype.names
    return values[real] + 1j * values[imaginary]


def _npz(content: bytes) -> Loaders:
    """Return the loaders of an NPZ file, which never unpickle."""
    zipfile.ZipFile(io.BytesIO(content)).close()
    archive = np.load(io.BytesIO(content), allow_pickle=False)
    return {name: partial(lambda key: StoredArray(archive[key]), name) for name in archive.files}


def _mat(content: bytes) -> Loaders:
    """Return the loaders of a MATLAB file."""
    from scipy.io import loadmat, matlab

    if matlab.matfile_version(io.BytesIO(content))[0] == _HDF5_VERSION:
        return _hdf5(content)
    with warnings.catch_warnings(action="ignore"):  # of objects, which no config can ask for
        stored = loadmat(io.BytesIO(content))
    arrays = {name: x for name, x in stored.items() if type(x) is np.ndarray and name[0] != "_"}
    return {name: partial(StoredArray, values) for name, values in arrays.items()}


def _hdf5(content: bytes) -> Loaders:
    """Return the loaders of a MATLAB file of version 7.3, which stores each array transposed."""
    import h5py

    def load(name: str) -> StoredArray:
        stored = file[name]
        kind = stored.attrs.get("MATLAB_class", b"double")
        if stored.external or stored.is_virtual or not _NUMERIC.fullmatch(bytes(kind)):
            raise ValueError("it is no numeric array within this file")
        return StoredArray(_joined(stored[()].T))

    file = h5py.File(io.BytesIO(content))
    own = (name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink))
    return {name: partial(load, name) for name in own if isinstance(file[name], h5py.Dataset)}


def _netcdf(content: bytes) -> Loaders:
    """Return the loaders of a NetCDF file. Dates count from the earliest, in their own calendar."""
    import netCDF4

    def load(variable: Any) -> StoredArray:
        stored = np.ma.asarray(_joined(variable[...]))
        values: np.ndarray = np.ma.filled(stored.astype(np.result_type(stored, float)), np.nan)
        if " since " not in (units := str(getattr(variable, "units", ""))):
            east = bool(re.fullmatch(r"degrees?_?(east|E)", units))
            return StoredArray(values, variable.dimensions, is_longitude=east)
        calendar, unit = getattr(variable, "calendar", "standard"), units.split()[0].lower()
        if unit.startswith("nano"):  # which cftime does not count in
            values, units = values / 1e3, units.replace("nano", "micro")
        marks: Any = netCDF4.num2date([values.min(), 0, 1], units, calendar)
        seconds = (values - values.min()) * (marks[2] - marks[1]).total_seconds()
        return StoredArray(seconds, variable.dimensions, Timing("s", marks[0], stored_unit=unit))

    dataset = netCDF4.Dataset("memory", memory=content)
    return {name: partial(load, variable) for name, variable in dataset.variables.items()}


_FORMATS: dict[str, tuple[str, Callable[[bytes], Loaders]]] = {
    ".npz": ("NPZ", _npz),
    ".mat": ("MAT", _mat),
    **dict.fromkeys((".nc", ".nc4", ".cdf", ".netcdf"), ("NetCDF", _netcdf)),
}
