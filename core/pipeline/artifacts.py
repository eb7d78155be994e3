"""Members, equations and fields as NPZ files: plain arrays, with nothing pickled."""

import io
import json
import zipfile
from typing import Any

import numpy as np

from hode.core.analysis.conclusion import Conclusion, FittedSystem, Revision
from hode.core.data.field import Field
from hode.core.expression.tree import from_lists
from hode.core.findings.fit import Findings
from hode.core.inference.member import Member
from hode.core.inference.problem import Fit, Problem
from hode.core.inference.solution import CheckedSolution, Solution
from hode.core.laws.terms import Factor, Law, Term
from hode.core.model.noise_structure import NoiseStructure
from hode.core.model.parameters import Parameters
from hode.core.pipeline import format_2
from hode.core.solvers.hybrid import LawFunction
from hode.core.solvers.network import Architecture, Network
from hode.core.solvers.tape import Tape

Arrays = dict[str, np.ndarray]


def pack_member(member: Member | str) -> bytes:
    """Return a member as a file. One that failed is stored as the reason."""
    if isinstance(member, str):
        return _pack(failure=member)
    checked, network = member.checked, member.checked.solution.law
    assert isinstance(network, Network)
    return _pack(
        **_solution_arrays(checked.solution),
        **{name: getattr(network, name) for name in ("centre", "spread", "size")},
        residuals=checked.residuals,
        residual_sizes=checked.noise,
        rmse=checked.rmse,
        start=member.start.flat,
        steps=member.steps,
        losses=member.losses,
    )


def member_of(problem: Problem, architecture: Architecture, arrays: Arrays) -> Member | str:
    """Return what `pack_member` stored."""
    if "failure" in arrays:
        return str(arrays["failure"])
    scaling = (arrays[name] for name in ("centre", "spread", "size"))
    network = Network.of(problem.model, architecture, *scaling)
    fitted = arrays["residuals"], arrays["residual_sizes"], float(arrays["rmse"])
    checked = CheckedSolution(_solution(network, arrays), *fitted, None)
    return Member(
        checked,
        checked.solution.fit.parameters.with_flat(arrays["start"]),
        arrays["steps"],
        arrays["losses"],
    )


def pack_conclusion(conclusion: Conclusion) -> bytes:
    """Return the findings, and every system and draw that they speak of."""
    systems = [conclusion.reported, *conclusion.alternatives]
    arrays: dict[str, Any] = {
        "findings": json.dumps(conclusion.findings.to_exact()),
        "systems": json.dumps([{"laws": one.laws, "terms": one.candidate} for one in systems]),
    }
    if revision := conclusion.revision:
        stored = revision._asdict() | {"structure": json.dumps(revision.structure)}
        arrays |= {f"revision/{name}": array for name, array in stored.items()}
    solutions = []
    for solution in [*(one.solution for one in systems), *conclusion.draws]:
        assert isinstance(solution.law, Tape)
        own = _solution_arrays(solution) | solution.law._asdict()
        solutions.append(own | {"nodes": solution.fit.nodes[:, :0]})  # solving gives them back
    return _pack(**arrays, **_joined(solutions))


def unpack_conclusion(content: bytes) -> Conclusion:
    """Return what `pack_conclusion` stored."""
    arrays = unpack(content)
    systems = json.loads(str(arrays["systems"]))
    stored = format_2.solutions_of(arrays, len(systems)) if "draws" in arrays else _split(arrays)
    solutions = list(map(taped_solution, stored))
    reported, *alternatives = (
        FittedSystem(
            solution,
            tuple(map(from_lists, one["laws"])),
            None if one["terms"] is None else tuple(map(_law, one["terms"])),
        )
        for one, solution in zip(systems, solutions, strict=False)
    )
    return Conclusion(
        Findings.from_dict(json.loads(str(arrays["findings"]))),
        reported,
        alternatives,
        solutions[len(systems) :],
        _revision(below("revision/", arrays)),
    )


def _joined(solutions: list[Arrays]) -> Arrays:
    """Return the arrays of each name end to end, with their shapes, since a ZIP entry is slow."""
    joined = {}
    for name in solutions[0]:
        joined[f"values/{name}"] = np.concatenate([np.ravel(one[name]) for one in solutions])
        joined[f"shapes/{name}"] = np.array([np.shape(one[name]) for one in solutions], int)
    return joined


def _split(arrays: Arrays) -> list[Arrays]:
    """Return the solutions' arrays that `_joined` put together."""
    columns = {}
    for name, shapes in below("shapes/", arrays).items():
        values, ends = arrays[f"values/{name}"], np.cumsum(shapes.prod(axis=1)).tolist()
        pieces = zip([0, *ends], ends, shapes.tolist(), strict=False)
        columns[name] = [values[start:end].reshape(shape) for start, end, shape in pieces]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _revision(arrays: Arrays) -> Revision | None:
    """Return what the search changed in the problem, if that was stored."""
    if not arrays:
        return None
    structure = NoiseStructure.from_lists(json.loads(str(arrays["structure"])))
    others = arrays["level"], float(arrays["origin"]), arrays.get("dispersion")
    return Revision(arrays["outliers"], structure, *others)


def _law(stored: list) -> Law:
    """Return the law whose terms JSON has turned into lists."""
    return tuple(
        Term(coefficient, tuple(Factor(from_lists(f), tuple(c)) for f, c in factors), unit)
        for coefficient, factors, unit in stored
    )


def taped_solution(arrays: Arrays) -> Solution:
    """Return the solution of equations."""
    return _solution(Tape(*(arrays[name] for name in Tape._fields)), arrays)


def below(prefix: str, arrays: Arrays) -> Arrays:
    """Return the arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): x for name, x in arrays.items() if name.startswith(prefix)}


def pack_field(field: Field) -> bytes:
    """Return a field as `data.file` can read it. `savez` would take some names for keywords."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, values in (field.axes | field.arrays).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.save(file, values)
    return buffer.getvalue()


def _solution_arrays(solution: Solution) -> dict[str, Any]:
    """Return a solution without its law. A restart is a row: experiment, time and states."""
    arrays = solution.fit._asdict() | solution.fit.parameters._asdict()
    del arrays["parameters"]
    restarts = [(*place, *state) for place, state in solution.restarts.items()]
    return arrays | {"restarts": np.reshape(restarts, (-1, 2 + len(solution.fit.sizes)))}


def _solution(law: LawFunction, arrays: Arrays) -> Solution:
    """Return the solution that `_solution_arrays` took apart."""
    parameters = Parameters(*(arrays[name] for name in Parameters._fields))
    nodes, noise, sizes, substeps, implicit = (arrays[name] for name in Fit._fields[1:-1])
    restarts = {(int(row[0]), float(row[1])): row[2:] for row in arrays["restarts"]}
    fit = Fit(parameters, nodes, noise, sizes, int(substeps), bool(implicit))
    return Solution(law, fit._replace(spreads=arrays.get("spreads", fit.spreads)), restarts)


def _pack(**arrays: Any) -> bytes:
    """Return arrays as an NPZ file."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def unpack(content: bytes) -> Arrays:
    """Return the arrays of an NPZ file."""
    return dict(np.load(io.BytesIO(content), allow_pickle=False))
