"""Choose a small panel of genes."""

import numpy as np

_OWN_NOISE = 1e-3  # of a gene's variance, or a near copy of a chosen gene would look infinitely useful


def forward_selection(
    genes: np.ndarray, target: np.ndarray, *, start: np.ndarray, count: int
) -> tuple[list[int], np.ndarray]:
    """Add the gene that most improves a linear prediction of `target`, `count` times after those in `start`.

    `genes` are standardised. Returns the genes added, and the share of the variance that is explained
    before the first and after each.
    """
    target = target - target.mean(axis=0)
    total = float((target**2).sum()) / len(target) or 1.0
    gram = (genes.T @ genes / len(genes)).astype(float)
    cross = (genes.T @ target / len(genes)).astype(float)
    chosen: list[int] = []
    explained = [0.0]
    for step in range(len(start) + count):
        unexplained = gram.diagonal() + _OWN_NOISE
        gains = np.einsum("ij,ij->i", cross, cross) / unexplained
        gains[chosen] = -1
        gene = int(start[step] if step < len(start) else gains.argmax())
        chosen.append(gene)
        explained.append(explained[-1] + gains[gene] / total)
        shared = gram[:, gene] / unexplained[gene]
        cross -= np.outer(shared, cross[gene])
        gram -= np.outer(shared, gram[gene])
    return chosen[len(start) :], np.array(explained[len(start) :])
