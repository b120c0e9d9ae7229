"""Carry annotations between cells and sites."""

from typing import Literal

import numpy as np

from .._data.modalities import Data
from .._runtime.options import check_choice
from .._store.annotation import annotate
from .._store.labels import write_to_sites
from .._store.map import read_map
from .._store.record import add_slots, check_writable
from .._store.transfer import transfer


def transfer_labels(
    adata: Data,
    atlas: Data,
    key: str,
    *,
    to: Literal["cells", "sites"] = "cells",
    atlas_key: str = "atlas",
    fused_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Carry labels, numbers or an array from the sites to the cells, or from the cells to the sites.

    Labels go to the sites through a model of the types, which estimates the section's own make-up: how many
    cells of each type were sequenced has no say. All else is averaged with the plan's weights, as are the
    labels of a reconstruction and of a map saved by version 0.1.0. Missing values take no part.

    Parameters
    ----------
    adata, atlas
        Mapped cells, and their atlas.
    key
        A column of the source's `obs`, or else a key of its `obsm`. Whole numbers that look like
        cluster IDs are labels; other numbers are averaged.
    to
        `"cells"` reads `atlas` and writes to `adata`; `"sites"` does the reverse.
    atlas_key
        The `key_added` of the mapping.
    fused_key
        The `key_added` of a fusion. Labels then come from `atlas` as a fused reference, and no map is needed:
        run `fuse_modalities(adata, reference=atlas)` first. The names below then start with `fused`, and
        `obs["fused_novelty"]` says how unlike the reference each cell is.
    rng
        Seeds the samples of cells and sites on which the model is fitted.

    Returns
    -------
    Writes, to the receiving object:

    `obs["atlas_label_<key>"]`
        The likeliest label, or the mean number; for an array, this is in `obsm`. It is missing for empty
        cells, for closed sites, and for sites that fit none of the cells' types.
    `obsm["atlas_probabilities_<key>"]`
        For labels, probabilities that sum to 1, which `get.probabilities` names.
    `obs["atlas_confidence_<key>"]`
        The probability that the label is right.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> cyl.tl.transfer_labels(adata, atlas, "germ_layer")
    >>> list(adata.obs["atlas_label_germ_layer"].cat.categories)
    ['mesoderm', 'neuroectoderm', 'dorsal ectoderm']
    """
    check_choice("to", to, ("cells", "sites"))
    if fused_key is not None:
        if to != "cells":
            raise ValueError("With `fused_key`, labels go from the reference to the query. Leave out `to`.")
        annotate(adata, atlas, key, fused_key)
        return
    stored = read_map(adata, atlas_key)
    stored.coordinates(atlas)
    check_writable(adata if to == "cells" else atlas, copy=False)
    slots = transfer(stored, atlas, key, to, np.random.default_rng(rng))
    if to == "cells":
        add_slots(adata, atlas_key, slots)
    else:
        write_to_sites(atlas, atlas_key, stored.record["fit_id"], slots)
