"""What a column's heading says about it."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import pandas as pd

_UNIT = r"(?:cell|spot|site|bead|bin|nucleus|nuclei|voxel|entity|object|roi|point|location|row)"
# Ids, and the fly's bin, Roi and row, are genes.
_SITE = re.compile(
    rf"{_UNIT}?(?:barcodes?|names?|id|index|number|no|nr)|{_UNIT}ids"
    rf"|(?!bin|roi|row){_UNIT}s?|obsnames?|unnamed\d"
)
_GENE = re.compile(r"(?:gene|feature|marker|probe)s?(?:name|id|symbol)?s?|symbols?|varnames?")
_TOTAL = re.compile(r"(?:grand|sub|row|column)?(?:total|sum|mean|average)s?")
_ANNOTATION = re.compile(
    r"(?:seurat)?(?:cluster|leiden|louvain|celltype|class|label|annotation|region|layer|zone|domain|batch"
    r"|sample|slide|slice|section|fov|tile|replicate|donor|animal|embryo|stage|time|timepoint|bregma)s?"
    rf"(?:id|label)?|{_UNIT}?(?:area|volume|density|count)"
    r"|(?:total|transcript|control[a-z]+|[a-z]+codeword|genomiccontrol)counts"
    r"|n(?:counts?|genes|features?|umis?)(?:rna|spatial|bycounts)?|(?:pct|percent)(?:counts)?(?:mt|mito)"
    r"|intissue|array(?:row|col)|(?:umap|tsne)(?:coordinate)?[123xy]|(?:min|max)[xyz]"
)
_PLACE = "cent(?:er|re|roid)|global|local|spatial|pos|position|location|coord(?:inate)?s?|pixel|voxel"
_AXIS = re.compile(
    rf"((?:{_PLACE}|cell|spot)*)([xyz])((?:{_PLACE}|px|[uµμm]m|microns?)*)"
    r"|(spatial|coord(?:inate)?s?)([0-3])()"
)
_IMAGE_AXES = {"pxlcolinfullres": 0, "pxlrowinfullres": 1, "imagecol": 0, "imagerow": 1}
_MONTH = "(?:Jan|Feb|Mar|Mär|Mrz|Apr|May|Jun|Jul|Aug|Sept?|Oct|Okt|Nov|Dec|Dez)"
# Oct-4, the fly's dec-1 and the worm's sep-1 are genes; Excel writes 4-Oct or Oct-04.
_DATE = re.compile(
    rf"(?i:\d\d?[-. ]+{_MONTH}\.?(?:[- ]\d+)?)|{_MONTH}[- ]\d\d"
    r"|\d{1,4}([-/.])\d\d?\1\d{1,4}(?:[ T][\d:]+)?|(?:3[6-9]|4\d)\d{3}"
)
LETTERS = ("x", "X")  # the families of coordinates whose names are one letter, as a gene's may be


class Axis(NamedTuple):
    """`center_y` is axis 1 of the family `center*`."""

    family: str
    number: int


@lru_cache(maxsize=2**16)
def kind_of(heading: str) -> str | None:
    """What it heads: a "site" (`cell_id`), "gene" (`Symbol`), "total" or "annotation" (`cluster`)."""
    kinds = {"site": _SITE, "gene": _GENE, "total": _TOTAL, "annotation": _ANNOTATION}
    letters = _letters(heading)
    return next((kind for kind, pattern in kinds.items() if pattern.fullmatch(letters)), None)


def is_id(heading: str, said_ids: list[str]) -> bool:
    """Whether a column names the sites, and so must keep its spelling."""
    return heading in said_ids or kind_of(heading) == "site"


def distinct(headings: Iterable[object], source: str) -> pd.Index:
    """A table's columns, named after its source. Repeats get trailing spaces, which results drop again."""
    names = pd.Series([str(heading).strip() for heading in headings], dtype=object)
    repeats = names.groupby(names).cumcount()
    return pd.Index([name + " " * n for name, n in zip(names, repeats, strict=True)], object, name=source)


def has_header(table: pd.DataFrame) -> bool:
    """Without one, the columns are numbered from 1."""
    return any(name != str(number) for number, name in enumerate(table.columns, 1))


def axes_among(names: Iterable[str]) -> dict[str, Axis]:
    """The headings that name coordinates. R numbers them from 1, and Python from 0."""
    axes = {name: axis for name in names if (axis := _axis_of(name))}
    from_zero = {family for family, number in axes.values() if number < 0}
    return {name: Axis(family, number + (family in from_zero)) for name, (family, number) in axes.items()}


def _axis_of(name: str) -> Axis | None:
    letters = _letters(name)
    if len(name.strip()) == 1 and letters in ("x", "y", "z"):
        return Axis(LETTERS[name.isupper()], "xyz".index(letters))
    if letters in _IMAGE_AXES:
        return Axis(letters[:3], _IMAGE_AXES[letters])
    if match := _AXIS.fullmatch(letters):
        before, axis, after = (group for group in match.groups() if group is not None)
        return Axis(f"{before}*{after}", int(axis) - 1 if axis.isdigit() else "xyz".index(axis))
    return None


def dates_among(genes: list[str]) -> list[str]:
    """The names that a spreadsheet has turned into dates, or into the numbers that it keeps dates as."""
    are_numbered = 2 * sum(gene.isdigit() for gene in genes) > len(genes)
    return [gene for gene in genes if _DATE.fullmatch(gene) and not (are_numbered and gene.isdigit())]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
