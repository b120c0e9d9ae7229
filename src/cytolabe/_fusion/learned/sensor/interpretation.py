"""What an assay is taken for: its kind and its scale, from its features' names and some of its rows."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...._matrix.blocks import dense
from ...._matrix.counts import SMALL_PANEL, is_counts, stored_values
from ...._matrix.not_genes import annotation_columns
from ...._matrix.recognise import SAMPLE_ROWS, recognise
from ...._matrix.scale import Scale
from ...._numerics.blocks import Block
from ...modality import Modality
from . import constants
from .lengths import find_feature_units
from .observed import NOT_COUNTED, has_evidence

_ANTIBODY = r"(?i)(?:^|[^a-z])(?:cd\d|adt|prot(?:ein)?\b|totalseq|isotype|igg\d|anti[-_. ]|pabo)"
_PEAK = r"(?i)^(?:chr)?\w{1,12}[-_:.]\d{3,}[-_:.]\d{3,}$"
_COMPONENT = r"(?i)^(?:x_)?(?:pca?|lsi|svd|harmony|scvi|latent|factor|component|dim)[-_. ]?\d+$"
_NAMES_TO_SEE = 500
_HIGHEST_GRADE = 10
_TYPICAL_LINEAR_VALUE = 3.0  # after scaling, so that log1p spreads the values below it too


@dataclass(frozen=True)
class Interpretation:
    """An assay's `kind` and `scale`, and whether it `is_counted`.

    Attributes
    ----------
    annotations
        The features that describe cells instead of measuring anything.
    feature_units
        What a count of each stored column is worth, where they differ, as in TPM.
    """

    kind: str
    scale: Scale
    is_counted: bool
    annotations: np.ndarray
    feature_units: np.ndarray | None = None


def interpret(modality: Modality, sample: Block, *, normalize: bool) -> Interpretation:
    """Judge a modality by rows that were drawn at random."""
    kind = modality.kind or ("atac" if _share_named(modality, _PEAK) > 0.5 else None)
    filled = np.flatnonzero(has_evidence(sample, kind))
    rows = sample[filled[:SAMPLE_ROWS]] if len(filled) else sample[:1]
    no_columns = np.zeros(0, int)
    may_be_graded = _may_be_graded(rows, kind)
    scale = _recognise(rows, may_be_graded=may_be_graded)
    if not normalize or kind in NOT_COUNTED:
        return Interpretation(kind or _kind_of_values(modality, sample, scale), scale, False, no_columns)

    annotations = no_columns
    # One antibody may well dwarf the others, and so may one of several measurements that have units.
    if kind != "protein" and (is_annotation := annotation_columns(rows)).any():
        of_rest = _recognise(rows[:, ~is_annotation], may_be_graded=may_be_graded)
        if of_rest.is_exact:
            scale = of_rest
            annotations = np.flatnonzero(is_annotation)
    is_molecular = kind is not None or _is_sparse(rows)
    units = _feature_units(sample, scale) if is_molecular else None
    if scale.is_exact or units is not None or (is_molecular and scale.has_counts and scale.unit == 1):
        return Interpretation(kind or _kind_of_counts(modality, rows), scale, True, annotations, units)
    if scale.kind == "linear" and (is_molecular or scale.has_fixed_total):
        values = stored_values(rows)
        scale = replace(scale, target=scale.total * _TYPICAL_LINEAR_VALUE / np.median(values[values > 0]))
    return Interpretation(_kind_of_values(modality, sample, scale), scale, False, no_columns)


def interpret_as(fitted: Interpretation, modality: Modality, sample: Block) -> Interpretation:
    """How new cells become the values that a sensor was learned from; an error if they cannot."""
    filled = np.flatnonzero(has_evidence(sample, fitted.kind))
    if not len(filled):
        return fitted
    positions = np.arange(sample.shape[1]) if modality.present is None else modality.present
    rows = sample[filled[:: -(-len(filled) // SAMPLE_ROWS)]][:, ~np.isin(positions, fitted.annotations)]
    scale = _recognise(rows, may_be_graded=fitted.scale.kind == "graded")
    if fitted.is_counted:
        units = _feature_units(sample, scale)
        if not scale.has_counts and units is None:
            raise ValueError(
                f"Modality {modality.name!r} does not hold counts but {scale}, and the fit was made on "
                "counts. Pass the raw counts, with `layer` if they are not in X."
            )
        return replace(fitted, scale=scale, feature_units=units)
    # A few cells' measurements, in units of their own, can look like any scale but that of counts.
    is_unlike = scale.is_exact != fitted.scale.is_exact and fitted.scale.kind not in ("graded", "unknown")
    if fitted.kind in NOT_COUNTED and not (is_unlike or fitted.scale.target):
        return fitted
    return replace(fitted, scale=scale.converted_to(fitted.scale, f"Modality {modality.name!r}"))


def _may_be_graded(rows: Block, kind: str | None) -> bool:
    """In an assay that is known to count molecules, whole numbers are counts."""
    is_low = not (stored_values(rows) > _HIGHEST_GRADE).any()
    return kind in (None, *NOT_COUNTED) or (kind == "protein" and is_low)


def _recognise(rows: Block, *, may_be_graded: bool) -> Scale:
    """The scale, stricter about units: noise follows from them, and sparse counts have many ones."""
    scale = recognise(rows, may_be_graded=may_be_graded)
    values = stored_values(rows)
    if scale.kind == "linear" and _is_sparse(rows) and np.quantile(values[values > 0], 0.1) > 2:
        return replace(scale, unit=0.0)
    return scale


def _is_sparse(rows: Block) -> bool:
    return _detected_share(rows) < 0.5


def _feature_units(sample: Block, scale: Scale) -> np.ndarray | None:
    """Those of unlogged or log-normalised values that no unit for each cell explains."""
    if scale.is_exact or scale.kind not in ("linear", "logged") or scale.unit:
        return None
    return find_feature_units(scale.linear(sample[: constants.QUERY_SAMPLE_CELLS]))


def _kind_of_counts(modality: Modality, rows: Block) -> str:
    if len(modality.features) > constants.LARGEST_PANEL:
        return "rna"
    if _share_named(modality, _ANTIBODY) >= constants.ANTIBODY_NAMES:
        return "protein"
    stems = {name.rstrip("0123456789") for name in modality.features}
    are_only_numbered = len(stems) == 1 and not stems.pop().upper().startswith(("ENS", "GENE"))
    return "protein" if are_only_numbered and _detected_share(rows) >= constants.ANTIBODY_DETECTION else "rna"


def _kind_of_values(modality: Modality, sample: Block, scale: Scale) -> str:
    if scale.kind == "scaled" and _are_components(modality, sample):
        return "embedding"
    if modality.kind is not None:
        return modality.kind
    if scale.kind == "graded" and is_counts(sample):
        return "values"
    if modality.from_obsm:
        return "embedding"
    return "rna" if len(modality.features) > constants.LARGEST_PANEL else "values"


def _are_components(modality: Modality, sample: Block) -> bool:
    """Whether signed values are principal components or the like, which share no variance to learn from."""
    n_features = sample.shape[1]
    if _share_named(modality, _COMPONENT) == 1:
        return True
    if not SMALL_PANEL < n_features <= constants.MOST_COMPONENTS:
        return False
    values = dense(sample)
    values = values[~np.isnan(values).any(axis=1)]
    n_rows = len(values)
    if n_rows <= n_features:
        return False
    is_signed = (values.min(axis=0) < 0) & (values.max(axis=0) > 0)
    is_continuous = (np.diff(np.sort(values, axis=0), axis=0) > 0).mean(axis=0) > 0.9
    if (is_signed & is_continuous).mean() < 0.8 or not (spreads := values.std(axis=0)).all():
        return False
    squares = np.corrcoef(values, rowvar=False)[np.triu_indices(n_features, 1)] ** 2
    correlation = np.sqrt(max(squares.mean() - 1 / n_rows, 0))
    trend = np.corrcoef(np.argsort(np.argsort(spreads)), np.arange(n_features))[0, 1]
    if trend * np.sqrt(n_features - 1) < special.ndtri(0.001):
        return bool(correlation < constants.NEARLY_UNCORRELATED)
    # Uncorrelated values of one spread may be mere noise, unless they stand for genes, peaks or proteins.
    differ_in_spread = np.log(spreads).std() > 2 / np.sqrt(n_rows)
    return bool(correlation < constants.UNCORRELATED and (differ_in_spread or modality.kind is not None))


def _share_named(modality: Modality, pattern: str) -> float:
    return float(np.mean([bool(re.search(pattern, name)) for name in modality.features[:_NAMES_TO_SEE]]))


def _detected_share(rows: Block) -> float:
    values = stored_values(rows)
    return np.count_nonzero(values > 0) / max(rows.shape[0] * rows.shape[1] - np.isnan(values).sum(), 1)
