"""Labels of a section's cells, from references of another make-up."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

import cytolabe as cyl
from cytolabe._spatial.types import constants as model_constants

from ..measure import show
from . import spots
from .data import load, normalized
from .spots import KEY, TACCO_SETTINGS, shared_genes, tacco_annotation

NEURONS = ["Excitatory", "Inhibitory"]


def designs(folder: Path, seed: int = 0) -> dict[str, tuple[AnnData, AnnData]]:
    cells, section = load(folder, "preoptic")
    is_neuron = cells.obs[KEY].isin(NEURONS).to_numpy()
    draw = np.random.default_rng(seed).random
    pairs = {
        "balanced": (cells, section),
        "few neurons": (cells[~is_neuron | (draw(cells.n_obs) < 0.2)], section),
        "few glia": (cells[is_neuron | (draw(cells.n_obs) < 0.1)], section),
        "neurons only": (cells, section[section.obs[KEY].isin(NEURONS)]),
    }
    return {name: (cells.copy(), section.copy()) for name, (cells, section) in pairs.items()}


def ours(cells: AnnData, section: AnnData) -> tuple[pd.Series, pd.Series]:
    """Of cells that are mapped already."""
    cyl.tl.transfer_labels(cells, section, KEY, to="sites")
    return section.obs[f"atlas_label_{KEY}"], section.obs[f"atlas_confidence_{KEY}"]


def without_counts(cells: AnnData, section: AnnData) -> tuple[pd.Series, pd.Series]:
    scaled = normalized(section)
    scaled.X = scale(scaled.X)
    return ours(cyl.tl.map_to_atlas(cells, scaled, copy=True), scaled)


def likeliest(probabilities: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    return probabilities.fillna(0).idxmax(axis=1), probabilities.max(axis=1)


def plans_mean(cells: AnnData, section: AnnData) -> tuple[pd.Series, pd.Series]:
    one_hot = pd.get_dummies(cells.obs[KEY].astype(str), dtype=float)
    cells.obsm["one_hot"] = one_hot.to_numpy()
    cyl.tl.transfer_labels(cells, section, "one_hot", to="sites")
    return likeliest(pd.DataFrame(section.obsm["atlas_label_one_hot"], columns=one_hot.columns))


def nearest_cells(cells: AnnData, section: AnnData) -> tuple[pd.Series, pd.Series]:
    known, new = (scale(normalized(each).X) for each in shared_genes(cells, section))
    pca = PCA(30, random_state=0).fit(known)
    vote = KNeighborsClassifier(15, metric="cosine").fit(pca.transform(known), cells.obs[KEY].to_numpy(str))
    return likeliest(pd.DataFrame(vote.predict_proba(pca.transform(new)), columns=vote.classes_))


def tacco(cells: AnnData, section: AnnData, **settings: Any) -> tuple[pd.Series, pd.Series]:
    return likeliest(tacco_annotation(cells, section, **settings))


def share_right(labels: pd.Series, section: AnnData) -> float:
    """An unassigned site counts as wrong."""
    return (labels.to_numpy(object) == section.obs[KEY].to_numpy(object)).mean()


def mapped(pairs: dict[str, tuple[AnnData, AnnData]], **options: Any) -> dict[str, tuple[AnnData, AnnData]]:
    for pair in pairs.values():
        cyl.tl.map_to_atlas(*pair, **options)
    return pairs


def accuracy(folder: Path) -> None:
    methods: dict[str, Callable[[AnnData, AnnData], tuple[pd.Series, pd.Series]]] = {
        "tl.transfer_labels": ours,
        "the same, section standardised": without_counts,
        "the plan's mean": plans_mean,
        **{f"TACCO, {name}": partial(tacco, **each) for name, each in TACCO_SETTINGS.items()},
        "15 nearest cells": nearest_cells,
    }
    pairs = mapped({**designs(folder), "STARmap": load(folder, "starmap")})
    rows = []
    for name, method in methods.items():
        row = {"method": name}
        for design, (cells, section) in pairs.items():
            labels, confidence = method(cells, section)
            row[design] = f"{share_right(labels, section):.2f} ({confidence.mean():.2f})"
        rows.append(row)
    show("Accuracy (mean confidence)", rows)
    show("Ten draws of the reference", other_draws(folder))
    show("One type taken out of the reference", missing_types(*pairs["balanced"]))


def other_draws(folder: Path) -> list[dict[str, Any]]:
    rows = []
    for design in ("few neurons", "few glia"):
        pairs = mapped({str(seed): designs(folder, seed)[design] for seed in range(10)}, temperature=0.3)
        right = [share_right(ours(*pair)[0], pair[1]) for pair in pairs.values()]
        rows.append({"design": design, "median": np.median(right), "worst": min(right)})
    return rows


def missing_types(cells: AnnData, section: AnnData) -> list[dict[str, Any]]:
    rows = []
    for name in cells.obs[KEY].cat.categories:
        is_unassigned = ours(cells[cells.obs[KEY] != name].copy(), section)[0].isna()
        is_missing = section.obs[KEY] == name
        own = is_unassigned[is_missing].mean()
        rows.append({"type": name, "its sites unassigned": own, "others": is_unassigned[~is_missing].mean()})
    return rows


def constants(folder: Path) -> None:
    """How far the scores move, at worst, when one constant is halved or doubled."""
    pairs = mapped(designs(folder), temperature=0.3)
    cells, section = pairs["few neurons"]
    scaled = normalized(section)
    scaled.X = scale(scaled.X)
    scaled.obs[KEY] = section.obs[KEY]
    pairs["no counts"] = (cyl.tl.map_to_atlas(cells, scaled, copy=True), scaled)
    mixtures = [spots.cortex(folder), spots.random_spots(*pairs["balanced"])]

    def scores() -> np.ndarray:
        right = [share_right(ours(*pair)[0], pair[1]) for pair in pairs.values()]
        return np.array(
            [*right, *(1 - spots.misplaced(spots.ours(*case[:2]), case.true_cells) for case in mixtures)]
        )

    usual = scores()
    rows = []
    for name, value in vars(model_constants).items():
        if name.isupper() and isinstance(value, int | float):
            changes = []
            # A share cannot be doubled, so what it leaves is.
            is_large_share = 0.5 < value < 1
            for factor in (0.5, 2):
                other = 1 - (1 - value) * factor if is_large_share else type(value)(value * factor)
                with patch.object(model_constants, name, other):
                    changes.append(scores() - usual)
            worst = np.min(changes, axis=0)
            rows.append(
                {"constant": name, "labels": worst[: len(pairs)].min(), "spots": worst[len(pairs) :].min()}
            )
    show("The largest loss from halving or doubling a constant", rows)
