"""A page on which to explore genes, labels and the make-up of spots."""

from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.assay import Assay, Normalize, select_matrix
from .._data.atlas import slides_of
from .._data.coordinates import coordinates_of
from .._data.names import as_names, best_match, find_genes, spellings
from .._runtime.files import drafted
from .._runtime.messages import logger, preview
from .._store.patterns import holds_shares, pattern_assay
from .._store.projection import marker_genes, projection_param, reliabilities
from ..pl._explorer.annotations import read_columns, read_composition
from ..pl._explorer.notebook import Explorer
from ..pl._explorer.packing import pack_floats, pack_matrix
from ..pl._explorer.page import Page
from ..pl._explorer.scene import describe_tissue, palette
from ..pl._patterns import check_same_sites

_MOST_VALUES = 500_000_000
_MOST_SITES = 2_000_000


def write_explorer(
    projected: AnnData,
    path: str | PathLike,
    *,
    measured: AnnData | None = None,
    genes: str | Iterable[str] | None = None,
    obs: str | Iterable[str] | None = None,
    show: str | Iterable[str] | None = None,
    title: str | None = None,
    orientation: Sequence[str] | None = None,
    layer: str | None = None,
    normalize: Normalize = "auto",
    gene_symbols: str | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
) -> Explorer:
    """Write one HTML file in which to search, overlay and rotate the genes, with no server or network.

    The page also shows labels and other columns of `obs`, and draws the result of `tl.deconvolve` as pies.
    Every gene's values in it are within 0.5% of its colour scale. It takes up to 500 million values (sites x
    genes) and 2 million sites.

    Parameters
    ----------
    projected
        The result of `tl.project_genes` or of `tl.deconvolve`, or any sites by genes with coordinates.
    path
        The `.html` file to write. One that exists is replaced once the new one is complete.
    measured
        An atlas whose own patterns go beside the predicted ones, with their correlation.
    genes
        The genes to include; all by default.
    obs
        The columns of `projected.obs` or `measured.obs` to include. By default those that vary within a
        slide and have at most 102 labels. Pass `[]` to keep them all out of the file.
    show
        Up to three genes to open with, or one column of `obs`. By default the pies of `tl.deconvolve`, or
        else the most reliable gene, among those measured if any are.
    title
        The page's heading; by default the file's name.
    orientation
        As in `pl.virtual_embryo`.
    layer
        A layer of `projected` to read instead of `X`.
    normalize
        `"auto"` scales raw counts in `projected` to the median total and takes `log1p`, and leaves other
        values as they are.
    gene_symbols
        The column of `projected.var` that names the genes.
    spatial_key, library_key
        The coordinates in `obsm`, and the `obs` column of slides, which are drawn side by side. By default
        those of the mapping, or else `"spatial"` and a single slide.

    Returns
    -------
    An object with the file's `path`. As the last expression of a notebook cell, it shows the page inline.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata, atlas = cyl.datasets.simulated_embryo()
    >>> cyl.tl.map_to_atlas(adata, atlas)
    >>> projected = cyl.tl.project_genes(adata, atlas)
    >>> cyl.io.write_explorer(projected, "embryo.html", measured=atlas)
    <explorer in embryo.html>
    """
    target = _target(path)
    select_matrix(projected, layer, "projected")
    columns = np.arange(projected.n_vars)
    if genes is not None:
        columns = np.unique(find_genes(projected, genes, gene_symbols, "projected"))
    _check_size(projected.n_obs, len(columns))
    spatial_key = spatial_key or projection_param(projected, "spatial_key") or "spatial"
    coordinates = coordinates_of(projected, spatial_key)
    library_key = library_key or projection_param(projected, "library_key")
    tissue = describe_tissue(projected, coordinates, library_key, orientation)
    in_atlas = _atlas_columns(projected, measured, coordinates, spatial_key)[columns]
    is_measured = in_atlas >= 0
    reliability = np.nan_to_num(reliabilities(projected)[columns])
    if measured is not None and not is_measured.any():
        logger.warning(
            "`measured` has none of the page's genes, so it is left out. It names genes like %s; rename them "
            "if they are meant to match.",
            preview(measured.var_names),
        )
    composition = read_composition(projected, layer)
    holders = [projected] if measured is None else [projected, measured]
    annotations = composition | read_columns(holders, obs, slides_of(projected, library_key)[0])
    opening = {
        "genes": [int(np.lexsort([-reliability, ~is_measured])[0])],
        "annotation": next(iter(composition), None),
    }
    if show is not None:
        opening |= _opening(projected, as_names(show).unique(), gene_symbols, columns, annotations)
    matrix = pattern_assay(projected, "projected", layer, normalize).matrix

    with drafted(target) as draft, draft.open("wb") as file:
        page = Page(file, target.stem if title is None else str(title))
        supported = tissue["arrays"]["supported"]
        matrices = {"predicted": pack_matrix(matrix, columns, reliability, supported, page.store)}
        if is_measured.any():
            truth = Assay.read(measured, "measured")
            matrices["measured"] = pack_matrix(
                truth.matrix,
                in_atlas[is_measured],
                np.ones(is_measured.sum()),
                ~truth.failed_sites,
                page.store,
            )
        tissue["arrays"] = {
            name: page.store(pack_floats(values)) for name, values in tissue["arrays"].items()
        }
        gene_table = {
            **_names(projected, gene_symbols, columns),
            "reliability": reliability.round(4).tolist() if "projection" in projected.uns else None,
            "isMarker": marker_genes(projected)[columns].tolist(),
            "measuredRow": np.where(is_measured, is_measured.cumsum() - 1, -1).tolist(),
            "areTypes": holds_shares(projected),
        }
        page.finish(
            {
                "file": target.name,
                "genes": gene_table,
                "annotations": [
                    {"name": name, **each.pack(page.store)} for name, each in annotations.items()
                ],
                "opening": opening,
                "tissue": tissue,
                "palette": palette(),
                **matrices,
            }
        )
    return Explorer(target)


def _target(path: str | PathLike) -> Path:
    target = Path(path).expanduser()
    if target.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"path={str(path)!r} must end in .html, or a browser will not open it.")
    target = target.resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Name a file.")
    return target


def _check_size(n_sites: int, n_genes: int) -> None:
    if n_sites > _MOST_SITES:
        raise ValueError(
            f"The explorer takes up to {_MOST_SITES:,} sites, not {n_sites:,}. Pass a region or a sample of "
            "them, such as `projected[::2]`, and the same of `measured`."
        )
    if n_sites * n_genes > _MOST_VALUES:
        raise ValueError(
            f"The explorer takes up to {_MOST_VALUES:,} values, not {n_sites:,} sites x {n_genes:,} genes. "
            f"Name at most {_MOST_VALUES // n_sites:,} `genes`, such as the most reliable."
        )


def _atlas_columns(
    projected: AnnData, measured: AnnData | None, coordinates: np.ndarray, spatial_key: str
) -> np.ndarray:
    """The column of `measured` for each projected gene, or -1."""
    if measured is None:
        return np.full(projected.n_vars, -1)
    select_matrix(measured, None, "measured")
    check_same_sites(measured, coordinates, spatial_key)
    return best_match(spellings(projected, None, "projected"), spellings(measured, None, "measured"))


def _opening(
    projected: AnnData,
    show: pd.Index,
    gene_symbols: str | None,
    columns: np.ndarray,
    annotations: Collection[str],
) -> dict[str, Any]:
    """As in `pl.virtual_embryo`, a gene comes before a column of the same name."""
    if (
        len(show) == 1
        and show[0] in annotations
        and show[0] not in spellings(projected, gene_symbols, "projected")[0]
    ):
        return {"annotation": show[0]}
    shown = find_genes(projected, show, gene_symbols, "projected")
    if not 1 <= len(shown) <= 3 or not np.isin(shown, columns).all():
        raise ValueError("`show` must name one, two or three of the page's `genes`, or one of its `obs`.")
    return {"genes": np.searchsorted(columns, shown).tolist(), "annotation": None}


def _names(projected: AnnData, gene_symbols: str | None, columns: np.ndarray) -> dict[str, Any]:
    """A distinct name for each gene, which links can refer to, and the other names that find it."""
    ids = as_names(projected.var_names)[columns]
    symbols = spellings(projected, gene_symbols, "projected")[0][columns]
    given = [str(name) for name in symbols.where(symbols.notna() & (symbols != ""), ids)]
    names = []
    taken = set(given)
    copies = dict.fromkeys(given, 0)
    for name in given:
        copies[name] += 1
        while copies[name] > 1 and f"{name} ({copies[name]})" in taken:
            copies[name] += 1
        names.append(name if copies[name] == 1 else f"{name} ({copies[name]})")
    others = [each[columns].fillna("") for each in spellings(projected, None, "projected")]
    return {"names": names, "aliases": [list(map(str, each)) for each in others if not each.equals(symbols)]}
