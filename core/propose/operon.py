"""Free-form proposals by genetic programming, with Operon.

Its own bindings are used, since its scikit-learn interface takes longer to import than to search.
"""

import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from hode.core.expression.tree import Expr, Name, Number, call, chain
from hode.core.laws.canonical import expand
from hode.core.laws.terms import Law

_MOST_POINTS = 120  # of the target, evenly spaced, that Operon sees
_POPULATION, _GENERATIONS = 200, 25
_LOCAL_ITERATIONS = 5  # of Levenberg-Marquardt, on the constants of each offspring
_LONGEST, _LONGEST_AT_FIRST, _DEEPEST = 15, 9, 6  # of a tree, in nodes
# The defaults of Operon's `SymbolicRegressor`.
_TOURNAMENT = 5
_INNER_CROSSOVER = 0.9  # the chance that parents are cut at a function, and not at a leaf
_MUTATION = 0.25
_SAME_FITNESS = 1e-5
_MOST_EVALUATIONS = 1_000_000
# Two searches: rational laws are common, and are found sooner without the functions.
OPERATOR_SETS = ("add,mul,div,constant,variable", "add,mul,div,exp,sin,log,constant,variable")


def available() -> bool:
    """Whether Operon is installed.

    It has wheels only for Linux on x86-64 and macOS 14 or later on Arm, up to Python 3.14.
    """
    return find_spec("pyoperon") is not None


def evolve(
    arguments: Mapping[str, np.ndarray], target: np.ndarray, operators: str, seed: int
) -> list[Law]:
    """Return the laws on Operon's whole Pareto front, the shortest first.

    It works in float32, so data are normalised and constants are rough.
    """
    if not arguments or np.std(target) == 0:
        return []
    rows = np.unique(np.linspace(0, len(target) - 1, _MOST_POINTS).astype(int))
    sizes = {name: float(np.sqrt(np.mean(x**2))) or 1.0 for name, x in arguments.items()}
    size = float(np.sqrt(np.mean(target**2)))
    columns = [*(x[rows] / sizes[name] for name, x in arguments.items()), target[rows] / size]
    scaled = [call("/", Name(name), sizes[name]) for name in arguments]
    front = _front(np.asfortranarray(np.transpose(columns)), scaled, operators, seed)
    laws = [expand(call("*", size, tree)) for tree in front]
    return [law for law in laws if law]


def _front(table: np.ndarray, inputs: Sequence[Expr], operators: str, seed: int) -> list[Expr]:
    """Return NSGA-II's front in error and length, for the last column from the others.

    `inputs` stand for those others. Operon holds only pointers to its parts, so each has a name.
    """
    import pyoperon as op

    data, dispatch = op.Dataset(table), op.DispatchTable()
    *variables, target = sorted(data.Variables, key=lambda variable: variable.Index)
    hashes, problem = [variable.Hash for variable in variables], op.Problem(data)
    problem.TrainingRange = rows = op.Range(0, data.Rows)
    problem.TestRange = op.Range(data.Rows - 1, data.Rows)
    problem.Target, problem.InputHashes = target, hashes
    kinds = (int(getattr(op.NodeType, name.title())) for name in operators.split(","))
    problem.ConfigurePrimitiveSet(sum(kinds))
    primitives = problem.PrimitiveSet

    creator = op.BalancedTreeCreator(primitives, hashes, 0.0)
    trees, constants = op.UniformLengthTreeInitializer(creator), op.NormalCoefficientInitializer()
    trees.ParameterizeDistribution(primitives.FunctionArityLimits()[0] + 1, _LONGEST_AT_FIRST)
    trees.MinDepth, trees.MaxDepth = 1, 1000
    constants.ParameterizeDistribution(0, 1)

    objectives = [op.Evaluator(problem, dispatch, op.MSE(), True), op.LengthEvaluator(problem)]
    evaluator = op.MultiEvaluator(problem)
    for objective in objectives:
        objective.Budget = _MOST_EVALUATIONS
        evaluator.Add(objective)
    evaluator.Budget = _MOST_EVALUATIONS

    mutations, mutation = _mutations(primitives, hashes, creator, constants), op.MultiMutation()
    for one in mutations:
        mutation.Add(one, 1.0)
    crossover = op.SubtreeCrossover(_INNER_CROSSOVER, _DEEPEST, _LONGEST)
    comparison = op.CrowdedComparison()
    selector, reinserter = op.TournamentSelector(comparison), op.KeepBestReinserter(comparison)
    selector.TournamentSize = _TOURNAMENT
    optimizer = op.LMOptimizer(dispatch, problem, _LOCAL_ITERATIONS, 0)
    tuner, sorter = op.CoefficientOptimizer(optimizer), op.RankSorter()
    offspring = op.BasicOffspringGenerator(
        evaluator, crossover, mutation, selector, selector, tuner
    )
    config = op.GeneticAlgorithmConfig(
        generations=_GENERATIONS,
        max_evaluations=_MOST_EVALUATIONS,
        local_iterations=_LOCAL_ITERATIONS,
        population_size=_POPULATION,
        pool_size=_POPULATION,
        p_crossover=1.0,
        p_mutation=_MUTATION,
        p_local=1.0,
        p_lamarck=1.0,
        epsilon=_SAME_FITNESS,
        seed=seed,
        max_time=sys.maxsize,
    )
    search = op.NSGA2Algorithm(config, problem, trees, constants, offspring, reinserter, sorter)
    search.Run(op.RandomGenerator(np.uint64(seed)), None, 1, False)

    front: list[Expr] = []
    named = dict(zip(hashes, inputs, strict=True))
    for tree in sorted((one.Genotype for one in search.BestFront), key=lambda tree: tree.Length):
        # The error is that of the best linear function of a tree.
        scale, offset = op.FitLeastSquares(op.Evaluate(dispatch, tree, data, rows), table[:, -1])
        front.append(call("+", call("*", scale, _expression(tree, named)), offset))
    return front


def _mutations(primitives: Any, hashes: list[int], creator: Any, constants: Any) -> list[Any]:
    """Return each of Operon's kinds of mutation."""
    import pyoperon as op

    nudges = [op.NormalOnePointMutation(), op.NormalMultiPointMutation()]
    for nudge in nudges:
        nudge.ParameterizeDistribution(0, 1)
    discrete = op.DiscretePointMutation()
    for constant in op.Math.Constants:
        discrete.Add(constant, 1.0)
    return [
        *nudges,
        discrete,
        op.ChangeVariableMutation(hashes),
        op.ChangeFunctionMutation(primitives),
        op.InsertSubtreeMutation(creator, constants, _DEEPEST, _LONGEST),
        op.ReplaceSubtreeMutation(creator, constants, _DEEPEST, _LONGEST),
        op.RemoveSubtreeMutation(primitives),
    ]


def _expression(tree: Any, variables: Mapping[int, Expr]) -> Expr:
    """Return one of Operon's trees as an expression.

    Operon stores a tree in postfix order, with a node's first argument last.
    """
    stack: list[Expr] = []
    for node in tree.Nodes:
        args = [stack.pop() for _ in range(node.Arity)]
        value: Expr
        if node.IsConstant:
            value = Number(1.0)
        elif node.IsVariable:
            value = variables[node.HashValue]
        elif node.Name == "/" and len(args) == 1:
            value = call("/", 1, *args)
        else:
            joins = node.Name in ("+", "*", "/")
            value = chain(node.Name, args) if joins else call(node.Name, *args)
        stack.append(call("*", node.Value, value))
    return stack.pop()
