"""Fuse modalities into one state per cell."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from .._data.assay import Normalize
from .._data.fusion_options import (
    check_data,
    check_descriptions,
    check_named_modalities,
    check_reference_options,
    refuse_with_known_sensors,
)
from .._data.known_sensors import fuse_known, read_prior
from .._data.lazy import load_annotations
from .._data.learned_sensors import prepare_assays
from .._data.modalities import Data, check_shared_cells, choose_names, find_modalities, per_modality
from .._data.neighbors import read_graph
from .._data.study import read_batches
from .._fusion.learned.fit import learn_model, read_new_cells
from .._fusion.priors.neighbors import NEIGHBORS, fuse_neighbors
from .._fusion.priors.niches import find_niches
from .._runtime.options import check_choice, flag, whole_number
from .._store.fusion import check_names, own_obsm_keys, read_fusion, read_reference, write_fusion
from .._store.record import check_key, check_writable, copy_of


def fuse_modalities(
    data: Data,
    modalities: str | Iterable[str] | None = None,
    *,
    noise: Mapping[str, ArrayLike] | None = None,
    prior: tuple[ArrayLike, ArrayLike] | Mapping[str, ArrayLike] | Data | str | None = None,
    observation: Mapping[str, ArrayLike] | None = None,
    replicate_key: str | None = None,
    prior_rep: str | None = None,
    prior_label: str | None = None,
    kind: str | Mapping[str, str] | None = None,
    n_dims: int | None = None,
    batch_key: str | Iterable[str] | None = None,
    spatial_key: str | None = None,
    library_key: str | None = None,
    reference: Data | None = None,
    reference_key: str = "fused",
    robust: bool = True,
    normalize: Normalize = "auto",
    layer: str | Mapping[str, str] | None = None,
    use_rep: str | Mapping[str, str] | None = None,
    key_added: str = "fused",
    rng: int | np.random.Generator | None = 0,
    copy: bool = False,
) -> Data | None:
    """Combine several assays of each cell into one state, with a covariance that says how sure it is.

    With raw counts and no options, the sensors are **learned**: each modality's axes, its noise, and how that
    noise grows at low depth. With `noise`, `prior`, `observation` or replicates, the sensors are **known**:
    the readings are of one given state space, and the posterior is exact.

    Parameters
    ----------
    data
        A MuData, whose modalities are matched by cell name, or an AnnData. NaN means not measured.
        Matrices may be dense, sparse, backed or Dask, and are read in row blocks.
    modalities
        Names in `mod`; for an AnnData, keys of `obsm` (cells x d, or cells x replicates x d) or values of
        `var["feature_types"]`. By default all of `mod` but hashtags and those without a matrix; for an
        AnnData, the keys of `noise` and the 3-D arrays in `obsm`, or else its genes, antibodies (also in
        `obsm`) and peaks, or else `X`.
    noise
        Known sensors: the covariance of one reading of each modality. A variance, d variances, a d x d
        matrix, or cells x d x d. Where left out, it is estimated from replicates or the other modalities.
    prior
        Known sensors: `(mean, covariance)`, shared or per cell; a reference object whose cells' states give
        it; the key of a result stored in `data`, to add assays to it; or `"flat"`. By default it is estimated
        from the cells, or flat if they are fewer than 20.
    observation
        Known sensors: the d x k matrix of each modality that does not read the state itself.
    replicate_key
        Known sensors: the `obs` column that says which rows are readings of the same cell. Each row gets its
        cell's posterior.
    prior_rep
        The `obsm` key of the states in a reference `prior`; its `X` by default.
    prior_label
        An `obs` column of both objects: each cell's prior comes from the reference cells with its label.
    kind
        Learned sensors: `"rna"`, `"protein"`, `"atac"`, `"values"` or `"embedding"`. By default it is taken
        from `var["feature_types"]`, the modality's name, or the values.
    n_dims
        Learned sensors: the most state axes to keep. By default, all that stand above the noise.
    batch_key
        Learned sensors: one or several `obs` columns of batches. Each batch is moved onto the largest, or
        onto the `reference`, state by state. Cell types that only one batch holds stay apart.
    spatial_key
        Learned sensors: the `obsm` key of positions in a tissue. Each cell's neighbours are then one more
        sensor, named `neighbors`. Squidpy's `obsp["<spatial_key>_connectivities"]` is used if it is there.
    library_key
        The `obs` column of slides. Cells of different slides are never neighbours.
    reference, reference_key
        An object that was fused with learned sensors, and its key. Its fit is applied as it is; add
        `batch_key` to correct the new cells onto it. They may lack some of its assays or features.
    robust
        Learned sensors: whether to down-weight a reading that has probably failed.
    normalize
        Learned sensors: `"auto"` finds the counts behind raw, scaled-to-a-total or log-normalised values, and
        looks in `.raw` and the usual layers if `X` is scaled; False takes values as they are.
    layer, use_rep
        A layer to read in place of `X`, or an `obsm` embedding to read in place of either. One for all
        modalities, or a mapping from their names.
    key_added
        Replaces `fused` in the slots below.
    rng
        Seed or generator.
    copy
        Return a copy instead of writing to `data`.

    Returns
    -------
    None, or the copy. Writes:

    `obsm["X_fused"]`
        The posterior mean, in the coordinates of `get.covariance`.
    `obsm["X_fused_scaled"]`
        The state scaled for `sc.pp.neighbors(use_rep=...)`. A cell that lacks an assay borrows its part
        from similar cells, so that the two kinds of cell mix.
    `obsm["X_fused_niche"]`
        With `spatial_key`, the part of the state that is smooth over the tissue. Cluster it to find domains.
    `obs["fused_weight_<modality>"]`
        The modality's share of the posterior's precision. The rest is the prior's.
    `obs["fused_conflict"]`
        How much the modalities disagree; 0 for a cell with only one.
    `obs["fused_trust_<modality>"]`
        With learned sensors, the factor by which the reading was down-weighted.
    `uns["fused"]`, `obsm["fused_*"]`
        Parameters, prior, sensors and readings, for the accessors and plots.

    Examples
    --------
    >>> import cytolabe as cyl
    >>> adata = cyl.datasets.three_assays()
    >>> cyl.tl.fuse_modalities(adata, noise=adata.uns["noise"], prior=adata.uns["prior"])
    >>> adata.obsm["X_fused"].round(3)
    array([[9.798, 4.948]])

    From raw counts, the sensors are learned:

    >>> mdata, _ = cyl.datasets.simulated_embryo(500, n_proteins=12)
    >>> cyl.tl.fuse_modalities(mdata, n_dims=5)
    >>> mdata.obsm["X_fused_scaled"].shape
    (500, 5)
    """
    check_data(data)
    check_writable(data, copy=copy)
    load_annotations(data)
    check_key(key_added, data)
    check_choice("normalize", normalize, ("auto", True, False))
    robust = flag("robust", robust)
    n_dims = None if n_dims is None else whole_number("n_dims", n_dims)
    check_descriptions(prior, prior_rep, prior_label, reference, reference_key)

    fit = None if reference is None else read_reference(reference, reference_key)
    earlier = read_fusion(data, prior) if isinstance(prior, str) and prior != "flat" else None
    names = choose_names(
        data,
        modalities,
        fitted=None if fit is None else fit.model.names,
        described=(noise, observation, use_rep),
        results=own_obsm_keys(data),
    )
    graph = read_graph(data, spatial_key, library_key)
    check_names(
        names if graph is None else [NEIGHBORS, *names], earlier=[] if earlier is None else earlier.names
    )
    check_named_modalities(
        data, names, noise=noise, observation=observation, kind=kind, layer=layer, use_rep=use_rep
    )
    places = {
        name: {"layer": per_modality(layer, name), "use_rep": per_modality(use_rep, name)} for name in names
    }
    found = find_modalities(data, places)
    if fit is None and replicate_key is None:
        check_shared_cells(found, data)
    generator = np.random.default_rng(rng)

    is_described = any(each is not None for each in (noise, prior, observation, replicate_key))
    is_known = is_described or any(each.has_replicates for each in found)
    batches = [] if is_known else read_batches(data, batch_key)
    niches = None
    if is_known:
        refuse_with_known_sensors(
            kind=kind is not None,
            n_dims=n_dims is not None,
            batch_key=batch_key is not None,
            spatial_key=spatial_key is not None,
            reference=reference is not None,
            robust=not robust,
            normalize=normalize != "auto",
        )
        fusion = fuse_known(
            data,
            found,
            read_prior(data, prior, rep=prior_rep, label=prior_label) if earlier is None else earlier.fusion,
            noise=noise,
            observation=observation,
            replicate_key=replicate_key,
            rng=generator,
        )
        model = earlier.model if earlier is not None and earlier.model_id is not None else None
        if model is not None:
            fusion = replace(fusion, scaled=model.for_neighbors(fusion.mean, fusion.evidence))
    else:
        if fit is not None:
            check_reference_options(fit.model, kind=kind, n_dims=n_dims, normalize=normalize)
        found = prepare_assays(
            data,
            found,
            kind=kind,
            layer=layer,
            normalize=bool(normalize),
            reference=reference,
            model=None if fit is None else fit.model,
            batches=[each.codes for each in batches],
            fitted_features=None if fit is None else {name: fit.features(name) for name in names},
        )
        if fit is None:
            model, readings = learn_model(
                found, batches=batches, n_dims=n_dims, normalize=bool(normalize), rng=generator
            )
        else:
            model, readings = read_new_cells(fit.model, found, batches=batches, rng=generator)
        evidence = model.evidence(readings)
        del readings  # the evidence holds its own copy
        fusion = model.fuse(evidence, robust=robust)
        if graph is not None:
            niches = find_niches(fusion, graph, generator)
            fusion = fuse_neighbors(fusion, graph, model.for_neighbors, generator)

    inherited = fit or earlier
    origins = {} if inherited is None else {name: inherited.origin(name) for name in inherited.names}
    origins.setdefault(NEIGHBORS, {"sensor": NEIGHBORS})
    for each in found:
        origins[each.name] = {
            "sensor": "known" if is_known else "learned",
            "features": each.features,
            "replicate_key": replicate_key,
            **places[each.name],
        }
    params = {
        "sensors": "known" if is_known else "learned" if fit is None else "reference",
        "replicate_key": replicate_key,
        "prior_rep": prior_rep,
        "prior_label": prior_label,
        "n_dims": fusion.prior.n_dims,
        "spatial_key": spatial_key,
        "library_key": library_key,
        "batch_key": batch_key if isinstance(batch_key, str) else [each.key for each in batches] or None,
        "robust": robust and not is_known and len(found) > 1,
        "normalize": model is not None and model.normalizes,
        "rng": rng if isinstance(rng, Integral) else None,
    }
    data = copy_of(data) if copy else data
    write_fusion(data, key_added, fusion, model=model, origins=origins, params=params, niches=niches)
    return data if copy else None
