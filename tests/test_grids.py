"""Reading fields and the config of `discover`."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat
from scipy.io.matlab import MatlabObject
from support import inputs_at, study_of

from hode.core.data.frames import as_file
from hode.core.data.lattice import samples_at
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


@pytest.mark.parametrize("row", ["-;-;-;-", "NA;NA;NA;NA", "0.5;;;", "s;m;m;K"])
def test_a_row_without_a_place_or_a_value_is_passed_over(tmp_path, row):
    table(path := tmp_path / "a.csv")
    path.write_text(path.read_text().replace("\n", f"\n{row}\n", 1))
    assert read(tmp_path, path.name).fields[0].train.arrays["u"] == pytest.approx(U)


def test_a_value_without_a_place_is_refused(tmp_path):
    table(path := tmp_path / "a.csv")
    path.write_text(path.read_text() + "0.5;;1;7\n")
    with pytest.raises(InputError, match=r"csv:2732: column 'x': this row has no place"):
        read(tmp_path, path.name)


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
        ("a.npz", lambda p: np.savez(p, t=T, x=X + 1j, y=Y, u=U), "x must hold finite real"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, u=[{}]), "'u' cannot be read as numbers"),
        ("a.npz", lambda p: np.savez(p, t=T // 1, x=X, y=Y, u=U), "t holds 0 more than once"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X[:5], y=Y, u=U[:, :5]), "at 5 points along x"),
        ("a.npz", lambda p: p.write_text("t,u"), "not a readable NPZ file"),
        ("a.mat", lambda p: p.write_text("t,u"), "not a readable MAT file"),
        ("a.nc", lambda p: netcdf(p, u=np.where(U > 200, -999, U)), "at 10 points along y"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X, y=Y, u=np.nan * U), "values at 0 times"),
        ("a.npz", lambda p: np.savez(p, t=T, x=X // 1, y=X // 1, u=U[..., 0]), "two values at"),
        ("a.npz", lambda p: np.savez(p, t=X, x=X, y=X, u=U[1, :, 1:]), "t has the shape"),
        (
            "a.csv",
            lambda p: table(p, [*range(U.size), 0]),
            r"csv:2732: line 2 has the same t, x, y",
        ),
        ("a.csv", lambda p: table(p, slice(10)), "a field needs at least 12"),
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
        ("discover.known={u: -u}", "known terms are for fields"),
        ("data.staggered={u: {x: xu}}", "needs data.space"),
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
    [fields] = read(tmp_path, "f.npz", "space: [x, y], missing: -999.9").fields
    assert np.argwhere(np.isnan(fields.train.arrays["u"])).tolist() == [[2, 0, 0]]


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


def test_a_variable_on_a_dimension_without_coordinates_is_refused(tmp_path):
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


def test_gaps_stay_gaps_and_an_empty_border_is_cut(tmp_path):
    values = np.concatenate([U, U[:3]])
    values[14, 3, 3] = values[15] = values[:, :, 0] = np.nan
    np.savez(tmp_path / "a.npz", t=np.arange(16), x=X, y=Y, u=values)
    [fields] = read(tmp_path, "a.npz", "space: [x, y], train: [0, 12]").fields
    assert (fields.train.shape, fields.whole.shape) == ((13, 14, 14), (15, 14, 14))
    np.testing.assert_array_equal(fields.whole.arrays["u"], values[:15, :, 1:])


@given(st.integers(0, 2**32 - 1), st.floats(0.3, 1))
def test_points_of_a_grid_in_any_order_give_that_grid_with_its_gaps(seed, share):
    rng = np.random.default_rng(seed)
    known = rng.random(U.shape) < share
    known[:, 5] = False  # a whole line of the grid, which the table does not mention
    order = rng.permutation(np.flatnonzero(known))
    grids = np.meshgrid(T, X, Y, indexing="ij")
    found = samples_at({a: x.flat[order] for a, x in zip("txy", grids, strict=True)}, U.flat[order])
    assert found.axes["x"] == pytest.approx(X)
    np.testing.assert_array_equal(found.values, np.where(known, U, np.nan))


def sensors(path):
    x, y = np.random.default_rng(0).random((2, 40))
    flat = {"t": np.repeat(T, 40), "x": np.tile(x, len(T)), "y": np.tile(y, len(T))}
    flat["u"] = flat["t"] + 10 * flat["x"] + 100 * flat["y"]
    u = flat["u"].reshape(len(T), -1)
    if path.suffix == ".csv":
        np.savetxt(
            path, np.transpose([*flat.values()]), delimiter=",", header="t,x,y,u", comments=""
        )
    elif path.stem == "curved":
        np.savez(path, t=T, x=x.reshape(5, 8), y=y.reshape(5, 8), u=u.reshape(-1, 5, 8))
    else:
        np.savez(path, **(flat if path.stem == "flat" else {"t": T, "x": x, "y": y, "u": u.T}))


@pytest.mark.parametrize("file", ["flat.npz", "stations.npz", "curved.npz", "rows.csv"])
def test_every_layout_of_sensors_gives_the_same_points(tmp_path, file):
    sensors(tmp_path / file)
    [fields] = read(tmp_path, file, "space: [x, y], train: [0, 5.5]").fields
    (t, x, y), values = fields.train.samples("u").axes.values(), fields.train.samples("u").values
    assert values == pytest.approx(t + 10 * x + 100 * y)
    assert (len(values), len(fields.whole.samples("u").values)) == (12 * 40, 13 * 40)
    assert fields.whole.times == pytest.approx(T)


@pytest.mark.parametrize("file", ["a.nc", "a.npz"])
def test_a_staggered_variable_keeps_its_own_points(tmp_path, file):
    faces = X + (X[1] - X[0]) / 2
    np.savez(tmp_path / "a.npz", t=T, x=X, y=Y, u=U, faces=faces, v=2 * U)
    netcdf(tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc", "a") as stored:
        stored.createDimension("faces", len(X))
        stored.createVariable("faces", "f8", ("faces",))[:] = faces
        stored.createVariable("v", "f8", ("t", "faces", "y"))[:] = 2 * U
    stated = ", staggered: {v: {x: faces}}" if file == "a.npz" else ""
    [fields] = read(tmp_path, file, f"space: [x, y]{stated}", "external: v").fields
    assert fields.train.samples("v").axes["x"] == pytest.approx(faces)
    assert fields.train.samples("v").values == pytest.approx(2 * U)


@pytest.mark.parametrize("file", ["a.npz", "a.mat", "a.nc"])
def test_a_complex_field_is_its_two_parts(tmp_path, file):
    arrays = {"t": T, "x": X, "y": Y, "psi": U * (1 - 2j)}
    np.savez(tmp_path / "a.npz", **arrays)
    savemat(tmp_path / "a.mat", arrays)
    dataset = xarray.Dataset({"psi": ([*"txy"], arrays.pop("psi"))}, arrays)
    (tmp_path / "a.nc").write_bytes(as_file(dataset, "t", is_field=True).content)
    inputs = read(tmp_path, file, "space: [x, y], columns: {u: psi}")
    assert inputs.study.discovery.variables == ("u_re", "u_im")
    assert inputs.fields[0].train.arrays["u_im"] == pytest.approx(-2 * U)


def test_a_real_array_in_place_of_a_complex_one_has_no_imaginary_part(tmp_path):
    np.savez(tmp_path / "a.npz", t=T, x=X, y=Y, sol=U)
    config = "data: {file: a.npz, space: [x, y], columns: {u_re: sol, u_im: sol}}"
    (tmp_path / "study.yaml").write_text(f"{config}\ndiscover: {{variables: [u_re, u_im]}}")
    arrays = inputs_at(tmp_path / "study.yaml").fields[0].train.arrays
    assert (arrays["u_re"].max(), arrays["u_im"].any()) == (U.max(), False)


def test_files_or_a_column_tell_experiments_apart(tmp_path):
    for name, count in {"cold": 14, "warm": 12}.items():
        np.savez(tmp_path / f"{name}.npz", t=T, x=X[:count], y=Y, u=U[:, :count])
    found = read(tmp_path, "'*.npz'").fields
    assert [(one.name, one.train.shape[1]) for one in found] == [("cold", 14), ("warm", 12)]
    rows = [f"{k},{t},{x},{k * t}" for k in (1, 2) for t in T for x in X]
    (tmp_path / "a.csv").write_text("\n".join(["run,t,x,u", *rows]))
    found = read(tmp_path, "a.csv", "space: x, experiment: run").fields
    assert [(one.name, one.train.arrays["u"].max()) for one in found] == [("1", 6), ("2", 12)]
