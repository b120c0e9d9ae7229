"""What a column's heading says about it."""

import re
from typing import NamedTuple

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
    r"|(spatial|coord(?:inate)?s?)([123])()"
)
_IMAGE_AXES = {"pxlcolinfullres": 0, "pxlrowinfullres": 1, "imagecol": 0, "imagerow": 1}
_MONTH = "(?:Jan|Feb|Mar|Mär|Mrz|Apr|May|Jun|Jul|Aug|Sept?|Oct|Okt|Nov|Dec|Dez)"
# Oct-4, the fly's dec-1 and the worm's sep-1 are genes; Excel writes 4-Oct or Oct-04.
_DATE = re.compile(
    rf"(?i:\d\d?[-. ]+{_MONTH}\.?(?:[- ]\d+)?)|{_MONTH}[- ]\d\d"
    r"|\d{1,4}([-/.])\d\d?\1\d{1,4}(?:[ T][\d:]+)?"
)
_DATE_AS_NUMBER = re.compile(r"(?:3[6-9]|4\d)\d{3}")
LETTERS = ("x", "X")  # the families of coordinates whose names are one letter, as a gene's may be


class Axis(NamedTuple):
    """`center_y` is axis 1 of the family `center*`."""

    family: str
    number: int


def is_site_heading(name: str) -> bool:
    """Such as `cell_id` or `Barcode`."""
    return bool(_SITE.fullmatch(_letters(name)))


def is_gene_heading(name: str) -> bool:
    """Such as `gene` or `Symbol`."""
    return bool(_GENE.fullmatch(_letters(name)))


def is_total(name: str) -> bool:
    """Such as `Total` or `Mean:`."""
    return bool(_TOTAL.fullmatch(_letters(name)))


def is_annotation(name: str) -> bool:
    """Such as `cluster` or `cell_area`: often a number, never a gene."""
    return is_total(name) or bool(_ANNOTATION.fullmatch(_letters(name)))


def axis_of(name: str) -> Axis | None:
    """The coordinate that a heading names."""
    letters = _letters(name)
    if len(name) == 1 and letters in ("x", "y", "z"):
        return Axis(LETTERS[name.isupper()], "xyz".index(letters))
    if letters in _IMAGE_AXES:
        return Axis(letters[:3], _IMAGE_AXES[letters])
    if match := _AXIS.fullmatch(letters):
        before, axis, after = (group for group in match.groups() if group is not None)
        return Axis(f"{before}*{after}", "xyz123".index(axis) % 3)
    return None


def dates_among(genes: list[str]) -> list[str]:
    """The names that a spreadsheet has turned into dates, or into the numbers that it keeps dates as."""
    are_numbered = 2 * sum(gene.isdigit() for gene in genes) > len(genes)
    return [
        gene
        for gene in genes
        if _DATE.fullmatch(gene) or (not are_numbered and _DATE_AS_NUMBER.fullmatch(gene))
    ]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
