"""Reading fields and the config of `discover`."""

import h5py
import netCDF4
import numpy as np
import pytest
from scipy.io import savemat
from scipy.io.matlab import MatlabObject
from support import inputs_at, study_of

from hode.core.errors import InputError

T, X, Y = 0.5 * np.arange(13), np.linspace(-1, 1, 14), np.linspace(0, 3, 15)
U = T[:, None, None] + 10 * X[:, None] + 100 * Y


def read(folder, file, data="space: [x, y]", discover=""):
    config = f"data: {{file: {file}, {data}}}\ndiscover: {{variables: u, {discover}}}"
    (folder / "study.yaml").write_text(config)
    return inputs_at(folder / "study.yaml")


def netcdf(path, kind="NETCDF4", t=T, x=X, y=Y, u=U, units=None):
    with netCDF4.Dataset(path, "w", format=kind) as file:
        for name, values in {"y": y, "t": t, "x": x}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        if units:
            file["t"].units = units
        file.createVariable("u", "f8", ("y", "t", "x"), fill_value=-999)[:] = u.transpose(2, 0, 1)


def table(path, rows=slice(None)):
    grids = np.meshgrid(T, X, Y, indexing="ij")
    cells = np.random.default_rng(0).permutation(np.column_stack([g.ravel() for g in (*grids, U)]))
    np.savetxt(path, cells[rows], delimiter=";", header="T;x;y;u", comments="")


def with_an_object(path):
    note = MatlabObject(np.array([(1.0,)], [("field", object)]), "settings")
    savemat(path, {"note": note, "t": T, "x": X, "y": Y, "u": U})


def version_7_3(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, values in {"t": T[None], "x": X[:, None], "y": Y[None], "u": U}.items():
            file.create_dataset(name, data=values.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


WRITERS = {
    "object.mat": with_an_object,
    "hdf5.mat": version_7_3,
    "durations.npz": lambda p: np.savez(p, t=(24 * T).astype("timedelta64[h]"), x=X, y=Y, u=U),
    "plain.npz": lambda p: np.savez(p, t=T, x=X, y=Y, u=U),
    "turned.npz": lambda p: np.savez(p, t=T, x=X[::-1], y=Y, U=U[:, ::-1].transpose(1, 2, 0)),
    "mesh.npz": lambda p: np.savez(p, u=U, **dict(zip("xyt", np.meshgrid(X, Y, T), strict=True))),
    "matlab.mat": lambda p: savemat(p, {"t": T[:, None], "x": X[None], "y": Y, "u": U.T + 1e-12j}),
    "new.nc": netcdf,
    "classic.nc": lambda p: netcdf(p, "NETCDF3_CLASSIC"),
    "dated.nc": lambda p: netcdf(p, t=48 + 24 * T, units="hours since 2020-01-01"),
    "long.csv": table,
}


@pytest.mark.parametrize("file", WRITERS)
def test_every_format_gives_the_same_field(tmp_path, file):
    WRITERS[file](tmp_path / file)
    field = read(tmp_path, file).fields[0].train
    assert list(field.axes) == ["t", "x", "y"]
    assert np.concatenate([*field.axes.values()]) == pytest.approx(np.concatenate([T, X, Y]))
    assert field.arrays["u"] == pytest.approx(U)


def test_equally_long_axes_must_be_named_unless_the_file_names_them(tmp_path):
    square = U[:, :, :14]
    np.savez(tmp_path / "a.npz", t=T, x=X, y=Y[:14], u=square.transpose(2, 1, 0))
    with pytest.raises(InputError, match=r"data.axes: u has the shape \(14, 14, 13\)"):
        read(tmp_path, "a.npz")
    fields = read(tmp_path, "a.npz", "space: [x, y], axes: [y, x, t]").fields[0]
    assert fields.train.arrays["u"] == pytest.approx(square)
    with pytest.raises(InputError, match=r"data\.axes: it does not suit u"):
        read(tmp_path, "a.npz", "space: [x, y], axes: [t, x, y]")
    netcdf(tmp_path / "a.nc", y=Y[:14], u=square)
    assert read(tmp_path, "a.nc").fields[0].train.arrays["u"] == pytest.approx(square)


def test_even_times_renamed_arrays_a_static_external_and_a_window(tmp_path):
    t = np.arange(20.0)
    np.savez(tmp_path / "a.npz", lon=X, sol=X[:, None] + t, k=X**2)
    data = "space: x, time: {step: 2}, columns: {u: sol, x: lon}, train: [2, 30]"
    fields = read(tmp_path, "a.npz", data, "external: k").fields[0]
    assert fields.train.times.tolist() == list(range(2, 31, 2))
    assert fields.until == fields.whole.times[-1] == 38
    assert fields.train.arrays["u"][0] == pytest.approx(X + 1)
    assert fields.train.arrays["k"][7] == pytest.approx(X**2)


def test_a_field_without_times_is_steady(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, u=U[0])
    cells = np.column_stack([g.ravel() for g in (*np.meshgrid(X, Y, indexing="ij"), U[0])])
    np.savetxt(tmp_path / "a.csv", cells, delimiter=",", header="x,y,u", comments="")
    for file in ("a.npz", "a.csv"):
        inputs = read(tmp_path, file)
        assert inputs.fields[0].train.steady
        assert inputs.study.discovery.orders == (0,)
        assert inputs.fields[0].train.arrays["u"] == pytest.approx(U[0])


@pytest.mark.parametrize(
    ("file", "write", "message"),
    [
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, usol=U), "no array 'u'.*data.columns"),
        ("a.npz", lambda p: np.savez(p, time=T, x=X, y=Y, u=U), "data.time: .*no array 't'"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, u=U[1:]), r"shape \(12, 14, 15\), but"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, u=U + 1j), "'u' is complex"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, u=[{}]), "'u' cannot be read as numbers"),
        ("a.npz", lambda p: np.savez(p, t=T // 1, x=X, y=Y, u=U), "t holds 0 more than once"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X[:5], y=Y, u=U[:, :5]), "x has 5 points"),
        ("a.npz", lambda p: p.write_text("t,u"), "not a readable NPZ file"),
        ("a.mat", lambda p: p.write_text("t,u"), "not a readable MAT file"),
        (
            "a.nc",
            lambda p: netcdf(p, u=np.where(U.max() == U, -999, U)),
            "no value at t = 6, x = 1",
        ),
        ("a.csv", lambda p: table(p, slice(1, None)), "u has no value at t = "),
        (
            "a.csv",
            lambda p: table(p, [*range(U.size), 0]),
            r"csv:2732: line 2 has the same t, x, y",
        ),
        ("a.csv", lambda p: table(p, slice(200)), "200 rows do not fill a grid"),
    ],
)
def test_a_bad_field_is_refused_with_its_cause(tmp_path, file, write, message):
    write(tmp_path / file)
    with pytest.raises(InputError, match=message):
        read(tmp_path, file)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("discover.variables=[u, u_t]", "'u_t' is a derivative of 'u'"),
        ("discover.variables=[u, t]", "'t' is already the time"),
        ("discover.tokens=[polynomials]", "Did you mean 'polynomial'"),
        ("discover.tokens=[sin]", r"such as sin\(u\)"),
        ("discover.tokens=[u*w]", "'w' is not declared"),
        ("discover.tokens=[u*u_t]", "may not hold u_t"),
        ("discover.measured=[v_t]", "not a derivative of a variable"),
        ("discover.sparsity=[1, 0.1]", "least, most"),
        ("discover.time_order={w: 2}", "'w' is not a variable"),
        ("data.space=[x, xx]", "would read as one along the other axes"),
        ("extrapolate.boundary=periodic", "needs data.space"),
        ("model={equations: {u: 1}, initial: {u: 0}, observe: u}", "cannot go with a model"),
    ],
)
def test_a_bad_discover_section_is_refused_with_its_cause(change, message):
    with pytest.raises(InputError, match=message):
        study_of("{data: {file: a.csv}, discover: {variables: u}}", change)


def test_a_placeholder_in_an_array_is_no_value(tmp_path):
    u = U.astype("f4")
    u[2, 0, 0] = -999.9
    np.savez(tmp_path / "f.npz", t=T, x=X, y=Y, u=u)
    with pytest.raises(InputError, match=r"in u, -999\.9 lies far from the other values"):
        read(tmp_path, "f.npz")
    with pytest.raises(InputError, match="u has no value at t = 1, x = -1, y = 0"):
        read(tmp_path, "f.npz", "space: [x, y], missing: -999.9")


def test_months_count_their_own_days(tmp_path):
    months = np.arange("2023-01", "2024-02", dtype="datetime64[M]")
    np.savez(tmp_path / "a.npz", t=months, x=X, y=Y, u=U)
    fields = read(tmp_path, "a.npz").fields[0]
    assert (fields.train.times[[1, 2, 12]].tolist(), fields.timing.since) == (
        [31, 59, 365],
        "2023-01-01",
    )


def test_a_window_follows_the_files_calendar_and_never_guesses_its_unit(tmp_path):
    netcdf(tmp_path / "a.nc", t=48 * T, units="hours since 2020-02-20")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file["t"].calendar = "noleap"
    for data in ("train: [2020-02-20, 2020-03-03]", "train: [0, 264], time_unit: h"):
        assert len(read(tmp_path, "a.nc", f"space: [x, y], {data}").fields[0].train.times) == 12
    with pytest.raises(InputError, match=r"the file counts hours.* data\.time_unit"):
        read(tmp_path, "a.nc", "space: [x, y], train: [0, 264]")


def test_a_variable_on_another_dimension_of_the_same_length_is_refused(tmp_path):
    netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as file:
        file.createDimension("edge", len(X))
        file.createVariable("v", "f8", ("t", "edge", "y"))[:] = U
    with pytest.raises(InputError, match="v lies along edge"):
        read(tmp_path, "a.nc", discover="external: v")


@pytest.mark.parametrize("wrap", [lambda x: x % 360, lambda x: (x + 360) % 360 - 180])
@pytest.mark.parametrize("ascending", [False, True])
def test_longitudes_that_wrap_stay_in_one_piece(tmp_path, wrap, ascending):
    degrees = wrap(13 * X)
    order = np.argsort(degrees) if ascending else slice(None)
    np.savez(tmp_path / "a.npz", t=T, x=degrees[order], lon=degrees[order], y=Y, u=U[:, order])
    field = (
        read(tmp_path, "a.npz", f"space: [x, y], columns: {{x: {'lon' if ascending else 'x'}}}")
        .fields[0]
        .train
    )
    assert np.diff(field.axes["x"]) == pytest.approx(2)
    assert field.arrays["u"] == pytest.approx(U)


def test_a_gap_after_the_window_only_ends_the_validation(tmp_path):
    values = np.concatenate([U, U[:3]])
    values[14, 3, 3] = np.nan
    np.savez(tmp_path / "a.npz", t=np.arange(16), x=X, y=Y, u=values)
    assert read(tmp_path, "a.npz", "space: [x, y], train: [0, 12]").fields[0].whole.times[-1] == 13
