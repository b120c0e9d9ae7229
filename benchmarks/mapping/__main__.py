"""Mapping against its peers: `python -m benchmarks.mapping [part ...]`."""

from functools import partial

from ..measure import command_line
from . import accuracy, conclusions, labels, speed, spots
from .predictors import PREDICTORS

PARTS = {
    "published": accuracy.published,
    "accuracy": accuracy.ours,
    "solver": speed.solver,
    "whole-call": speed.whole_call,
    "interfaces": speed.interfaces,
    "positions": conclusions.positions,
    "verdicts": conclusions.verdicts,
    "position-errors": conclusions.position_errors,
    "sorted-types": conclusions.sorted_types,
    "dissected": conclusions.dissected,
    "missing-types": conclusions.missing_types,
    "spatial-genes": conclusions.spatial_genes,
    "panels": conclusions.marker_panels,
    "information": conclusions.information,
    "two-assays": conclusions.two_assays,
    "labels": labels.accuracy,
    "type-constants": labels.constants,
    "spots": spots.composition,
    **{method: partial(accuracy.peer, method) for method in PREDICTORS},
}

arguments = command_line(PARTS, __doc__).parse_args()
for part in arguments.parts:
    PARTS[part](arguments.data)
