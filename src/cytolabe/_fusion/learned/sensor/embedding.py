"""Read a modality's features as a few numbers whose noise is known."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import sparse

from ...._runtime.progress import progress
from ...._runtime.threads import split
from ...gaussian.regression import Regression
from .depth import DepthResponse
from .interpretation import Interpretation
from .observed import Observed, distinct_patterns, fingerprints
from .panels import FeatureModel, choose_panels
from .projection import Projection
from .readings import Readings
from .transform import Transform

_ROWS_AT_ONCE = 2048
_PATTERNS_AT_ONCE = 256


@dataclass(frozen=True)
class Sums:
    """What a pass over the matrix keeps of each cell. Panels show only once all cells have been seen.

    Attributes
    ----------
    values, means
        The measured features times the projection's weights, and their part in the mean of all features.
    pattern
        A row of the stacked `gaps`; -1 for a cell that tells nothing.
    """

    values: np.ndarray
    means: np.ndarray
    noise: np.ndarray
    depths: np.ndarray
    is_seen: np.ndarray
    pattern: np.ndarray
    gaps: list[sparse.csr_array] = field(default_factory=list)

    @classmethod
    def missing(cls, n_cells: int, n_dims: int) -> Self:
        """Those of cells that lack the modality."""
        return cls(
            values=np.full((n_cells, n_dims), np.nan, np.float32),
            means=np.zeros(n_cells, np.float32),
            noise=np.full(n_cells, np.inf),
            depths=np.zeros(n_cells),
            is_seen=np.zeros(n_cells, bool),
            pattern=np.full(n_cells, -1),
        )

    def fill(self, cells: np.ndarray, part: "Sums") -> None:
        """Put in those of some cells."""
        self.values[cells] = part.values
        self.means[cells] = part.means
        self.noise[cells] = part.noise
        self.depths[cells] = part.depths
        self.is_seen[cells] = part.is_seen
        self.pattern[cells] = part.pattern.astype(np.intp) + sum(each.shape[0] for each in self.gaps)
        self.gaps.extend(part.gaps)


@dataclass(frozen=True)
class Embedding:
    """Everything learned about one modality on its own.

    Attributes
    ----------
    detections
        In how many of the `seen` cells each feature was detected.
    seen, unseen
        Components lean towards the noise of the cells that they were fitted on. Those cells, known by their
        `fingerprints`, have their readings multiplied by `unseen`, so that they read as any other cell would.
    decoder
        Every feature, on its transformed scale, as a function of the reading.
    signal_fraction
        The share of the chosen features' variance that is not noise.
    usual_depth
        For a user's embedding, the depth at which its precision is 1; 0 if depth is not used.
    """

    interpretation: Interpretation
    transform: Transform
    projection: Projection
    depth: DepthResponse | None
    detections: np.ndarray
    seen: np.ndarray
    unseen: np.ndarray
    decoder: Regression
    signal_fraction: float
    usual_depth: float = 0.0

    @property
    def kind(self) -> str:
        """`"rna"`, `"atac"`, `"protein"`, `"values"` or `"embedding"`."""
        return self.interpretation.kind

    @property
    def n_dims(self) -> int:
        """The length of a reading."""
        return len(self.unseen)

    @property
    def normalizes(self) -> bool:
        """Whether the values are changed before they are read."""
        return self.feature_scale["transform"] != "none"

    @property
    def feature_scale(self) -> dict[str, str | float]:
        """The transform under which `decoder` gives the features."""
        if self.transform.name == "log1p":
            return {"transform": "log1p", "target_sum": self.transform.target}
        if self.interpretation.scale.target:
            return {"transform": "log1p", "target_sum": self.interpretation.scale.target}
        return {"transform": self.transform.name}

    def read(self, rows: Observed) -> Readings:
        """Read some cells at once."""
        return self.finish(self.sum(rows))

    def sum(self, rows: Observed) -> Sums:
        """The part of reading that needs the matrix."""
        sums, noise = self.projection.project(rows, self.transform)
        return Sums(
            values=sums[:, :-1].copy(),
            means=sums[:, -1].copy(),
            noise=noise,
            depths=self.transform.depths(rows),
            is_seen=np.isin(fingerprints(rows.values), self.seen),
            pattern=rows.pattern,
            gaps=[rows.gaps[:, self.projection.features]],
        )

    def finish(self, sums: Sums) -> Readings:
        """Correct the sums for gaps and for depth, in place."""
        panel, panel_precisions = self._correct_for_gaps(sums)
        values = sums.values
        precision = 1 / sums.noise
        cells = np.flatnonzero(precision)
        for part in split(len(cells), _ROWS_AT_ONCE) if len(cells) else ():
            rows = cells[part]
            if self.depth is not None:
                values[rows], precision[rows] = self.depth.correct(
                    values[rows], sums.noise[rows], sums.depths[rows]
                )
            seen = rows[sums.is_seen[rows] & (panel[rows] == 0)]
            values[seen] = values[seen] @ self.unseen
        if len(panel_precisions) > 1:
            # Deeper sequencing does not make up for the features that a panel lacks.
            kept = np.einsum("pii->p", panel_precisions)[panel] / self.n_dims
            precision /= kept + (1 - kept) * np.maximum(precision, 1)
            precision[kept == 0] = 0
        values[precision == 0] = np.nan
        return Readings(values, precision, panel, panel_precisions)

    def _correct_for_gaps(self, sums: Sums) -> tuple[np.ndarray, np.ndarray]:
        """Turn the sums into raw readings. Return each cell's panel, and the panels' precisions."""
        panel = np.zeros(len(sums.pattern), np.int16)
        precisions = [np.eye(self.n_dims)]
        gaps = sparse.vstack(sums.gaps, format="csr")
        has_gaps = np.append(np.diff(gaps.indptr) > 0, False)[sums.pattern]
        np.subtract(sums.values, self.projection.center, out=sums.values, where=~has_gaps[:, None])
        if not has_gaps.any() or not self.n_dims:
            return panel, np.array(precisions)

        examples, pattern = distinct_patterns(gaps)
        cells = np.flatnonzero(has_gaps)
        pattern = pattern[sums.pattern[cells]]
        sizes = np.bincount(pattern, minlength=len(examples))
        members = np.split(cells[np.argsort(pattern, kind="stable")], np.cumsum(sizes)[:-1])
        model = FeatureModel.of(self.projection, is_size_free=self.transform.removes_depth)

        def convert(rows: np.ndarray, offset: np.ndarray, gain: np.ndarray) -> None:
            for part in split(len(rows), _ROWS_AT_ONCE):
                own = np.column_stack([sums.values[rows[part]], sums.means[rows[part]]])
                sums.values[rows[part]] = (own @ model.basis - offset) @ gain

        panels = choose_panels(sizes)
        views = model.views(gaps[examples[panels]])
        for each, offset, gain, precision in zip(panels, views.offset, *views.as_sensors(), strict=True):
            convert(members[each], offset, gain)
            panel[members[each]] = len(precisions)
            precisions.append(precision)
        rare = np.setdiff1d(np.flatnonzero(sizes), panels)
        for part in progress(split(len(rare), _PATTERNS_AT_ONCE), "Filling gaps") if len(rare) else ():
            views = model.views(gaps[examples[rare[part]]])
            for each, offset, gain, added in zip(
                rare[part], views.offset, *views.as_estimates(), strict=True
            ):
                convert(members[each], offset, gain)
                sums.noise[members[each]] += added
        return panel, np.array(precisions)
