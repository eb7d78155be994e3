"""`method: paper`: the two published recipes, as one choice of parts."""

from hode.core.methods.default import DEFAULT
from hode.core.methods.method import Method
from hode.core.papers.grigorian import MeanDistiller, train_with_adam
from hode.core.papers.maslyaev import FreeTokens, odes_from_front, pdes_from_front

PAPER = Method(
    prepare=lambda problem, candidates: problem,
    thin=lambda problem: problem,
    normalised_networks=False,
    train=train_with_adam,
    drop_poor_members=False,
    distiller=MeanDistiller,
    finds_interpolation=False,
    tokens=FreeTokens,
    report_odes=odes_from_front,
    report_pdes=pdes_from_front,
)
METHODS = {"default": DEFAULT, "paper": PAPER}
