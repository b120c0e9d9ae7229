"""From blocks as the user stored them to the values that a sensor takes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from ...._matrix.counts import is_counts, stored_values, with_values
from ...._matrix.not_genes import count_detections, never_measured
from ...._matrix.recognise import recognise
from ...._matrix.scale import Scale
from ...._numerics.blocks import Block
from ...modality import Modality, check_finite
from .interpretation import Interpretation
from .lengths import divide_columns
from .observed import Observed, has_evidence, is_measured


@dataclass(frozen=True)
class Intake:
    """A modality's route into its sensor.

    Attributes
    ----------
    present
        The position of each stored column among the sensor's features, if some of those are absent.
    lacking
        Groups of rows x the sensor's features: those that were not measured, whatever the matrix holds.
    """

    name: str
    interpretation: Interpretation
    present: np.ndarray | None
    lacking: np.ndarray

    @classmethod
    def of(cls, modality: Modality, interpretation: Interpretation) -> Self:
        """With all rows in one group."""
        lacking = np.full((1, len(modality.features)), modality.present is not None)
        if modality.present is not None:
            lacking[0, modality.present] = False
        lacking[0, interpretation.annotations] = True
        return cls(modality.name, interpretation, modality.present, lacking)

    def with_outer_join(
        self,
        modality: Modality,
        sample: Block,
        rows: np.ndarray,
        known_detections: np.ndarray | float = 0.0,
        n_known: int = 0,
    ) -> tuple[Self, np.ndarray]:
        """Also lacking what an outer join filled with 0, as the sampled `rows` show; and each row's group.

        A reference of `n_known` cells is one more batch to compare with.
        """
        best = self, np.zeros(len(modality.cells), np.uint8)
        if not (modality.groupings or n_known) or self.interpretation.kind == "embedding":
            return best
        is_useful = has_evidence(sample, self.interpretation.kind)
        widened = self._widen(sample if is_useful.all() else sample[is_useful])
        most_filled = 0
        for groups in modality.groupings or [best[1]]:
            sampled = groups[rows[is_useful]]
            sizes = np.bincount(sampled, minlength=groups.max() + 1)
            known = np.broadcast_to(known_detections, widened.shape[1])
            detections = np.vstack([count_detections(widened, sampled, len(sizes)), known])
            filled = never_measured(detections * ~self.lacking, np.append(sizes, n_known))[:-1]
            if (n_filled := int(sizes @ filled.sum(axis=1))) > most_filled:
                most_filled = n_filled
                best = replace(self, lacking=self.lacking | filled), groups
        return best

    def observe(self, block: Block, groups: np.ndarray) -> tuple[np.ndarray, Observed]:
        """Which rows tell anything, and those rows."""
        check_finite(self.name, block)
        rows = is_measured(block)
        scale = self.interpretation.scale
        if (units := self.interpretation.feature_units) is not None:
            block = divide_columns(sparse.csr_array(scale.linear(block)), units)
            scale = Scale("linear")
        observed = Observed.of(self._widen(block if rows.all() else block[rows]), self.lacking, groups[rows])
        observed = replace(observed, values=self._convert(observed.values, scale))
        is_useful = has_evidence(observed.values, self.interpretation.kind)
        rows[rows] = is_useful
        return rows, observed if is_useful.all() else observed[is_useful]

    def _widen(self, block: Block) -> Block:
        if self.present is None:
            return block
        narrow = sparse.csr_array(block)
        shape = block.shape[0], self.lacking.shape[1]
        return sparse.csr_array((narrow.data, self.present[narrow.indices], narrow.indptr), shape)

    def _convert(self, block: Block, scale: Scale) -> Block:
        if not self.interpretation.is_counted:
            return scale.values(block, None, None, None).astype(np.float32, copy=False)
        return to_counts(self.name, sparse.csr_array(block, dtype=np.float32), scale)


def to_counts(name: str, block: Block, scale: Scale) -> Block:
    """The whole counts behind a block. Rows that the sample missed may be on another scale."""
    if scale.kind == "counts" and scale.unit == 1 and is_counts(block):
        return block
    values = stored_values(block)
    is_odd = with_values(block, values < 0).sum(axis=1) > 0
    if scale.kind == "counts":
        is_odd |= with_values(block, values % scale.unit > 0).sum(axis=1) > 0
    if is_odd.any():
        scale = replace(recognise(block[is_odd], may_be_graded=False), unit=0.0)
        if not scale.is_exact or scale.base != math.e:  # a few rows fit other bases by chance
            raise ValueError(
                f"Modality {name!r} does not hold counts in every cell: some hold {scale}. Pass the raw "
                "counts, with `layer` if they are not in X."
            )
    counts = scale.counts(block)
    return with_values(counts, np.rint(stored_values(counts)))
