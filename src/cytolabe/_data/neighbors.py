"""The neighbours of cells in a tissue."""

from scipy import sparse

from .._fusion.priors.graph import Graph, given_graph, nearest_graph
from .._runtime.messages import logger
from .atlas import slides_of
from .coordinates import coordinates_of
from .modalities import Data


def read_graph(data: Data, spatial_key: str | None, library_key: str | None) -> Graph | None:
    """Squidpy's graph if there is one, or else that of each cell's nearest; None without `spatial_key`."""
    if spatial_key is None:
        if library_key is not None:
            raise ValueError("`library_key` names the slides of `spatial_key`: pass that too.")
        return None
    slides, _ = slides_of(data, library_key)
    name = f"{spatial_key}_connectivities"
    for holder in (data, *getattr(data, "mod", {}).values()):
        if name in holder.obsp and holder.n_obs == data.n_obs:
            logger.info("Neighbours are those of obsp[%r].", name)
            links = holder.obsp[name]
            links = sparse.csr_array(links.compute() if hasattr(links, "compute") else links)
            rows = slice(None) if holder is data else holder.obs_names.get_indexer(data.obs_names)
            return given_graph(links[rows][:, rows], slides)
    return nearest_graph(coordinates_of(data, spatial_key), slides)
