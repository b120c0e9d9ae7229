import gzip
import re
from datetime import datetime

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import cytolabe as cyl

CLEAN = """\
site,x,y,eve,ftz,Sept2,region
s1,1200.5,10.25,0.5,1234,3,head
s2,-3.75,11.5,1.25,0,4,L2/3 IT
s3,4.5,2012.75,2.125,17,0,NA
s4,5.5,13,0,25000,1,head
"""
VALUES = [[0.5, 1234, 3], [1.25, 0, 4], [2.125, 17, 0], [0, 25000, 1]]
POINTS = [[1200.5, 10.25], [-3.75, 11.5], [4.5, 2012.75], [5.5, 13]]
SEMICOLONS = CLEAN.replace(",", ";")
COMMAS = SEMICOLONS.replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(*texts, **options):
        paths = [tmp_path / name for name in ("genes.csv", "places.csv")[: len(texts)]]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cyl.io.read_atlas(*paths, **options)

    return read


def assert_clean(atlas):
    assert list(atlas.obs_names) == ["s1", "s2", "s3", "s4"]
    assert list(atlas.var_names) == ["eve", "ftz", "Sept2"]
    assert atlas.obs.to_dict("list") == {"region": ["head", "L2/3 IT", "NA", "head"]}
    assert_array_equal(atlas.X, VALUES)
    assert_array_equal(atlas.obsm["spatial"], POINTS)


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace("L2/3 IT", '"L2/3 IT"').replace(",", "   "),
    "semicolons": SEMICOLONS,
    "decimal commas": COMMAS,
    "tabs and decimal commas": COMMAS.replace(";", "\t"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("1234", '"1,234"'),
    "thousands points": COMMAS.replace("1200", "1.200").replace("1234", "1.234").replace("25000", "25.000"),
    "thousands spaces": COMMAS.replace("1200", "1\u00a0200").replace("25000", "25 000"),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "title": "Table S1, the atlas\n" + CLEAN,
    "padded title": "Table S1;;;;;;\nExported;2024;;;;;\n;;;;;;\n" + COMMAS,
    "comments": "# made by a script\n# version 2\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "groups above the header": ",position,,genes,,,\n" + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("region,", "region"),
    "empty first column": re.sub(r"(?m)^s", ",s", CLEAN),
    "padded cells": CLEAN.replace(",", " , "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "totals": CLEAN + "Total,,,3.875,26251,8,\n",
    "R": CLEAN.replace("site,", ""),
    "pandas": CLEAN.replace("site", ""),
    "pandas twice": re.sub(r"(?m)^s(\d)", r"\1,s\1", "," + CLEAN),
    "R twice": re.sub(r"(?m)^s(\d)", r"\1,s\1", CLEAN.replace("site", ",X")),
    "unknown heading": CLEAN.replace("site", "well"),
}


@pytest.mark.parametrize("kind", SAVED)
def test_a_file_as_it_is_saved_gives_the_clean_result(read, kind):
    assert_clean(read(SAVED[kind]))


REFUSED = {
    "word": (CLEAN.replace("17", "about 17"), r"line 4, column 'ftz': 'about 17' is not a number"),
    "line after empty ones": ("\n\n" + CLEAN.replace("\ns3", "\n\n,,\ns3").replace("17", "?"), "line 8, col"),
    "formula error": (CLEAN.replace("2.125", "#DIV/0!"), "line 4, column 'eve': '#DIV/0!'"),
    "percentages": ("x,y,eve\n0,0,5%\n1,0,7%\n", "line 2, column 'eve': '5%'"),
    "infinity": (CLEAN.replace("17", "inf"), "line 4, column 'ftz': 'inf' is infinite"),
    "two decimal marks": (COMMAS.replace("1,25", "1.25"), "line 3, column 'eve': '1.25' is not a number"),
    "no coordinate": (CLEAN.replace("11.5", ""), "line 3 has no coordinate 'y'"),
    "short row": (CLEAN.replace("17,", ""), r"line 4 \(s3.* has 6 values, but the table has 7"),
    "long row": (CLEAN.replace("25000", "25,000"), r"line 5 \(s4.* has 8 values, but the table has 7"),
    "cut short": (CLEAN[:-10], r"line 5 \(s4.* has 5 values"),
    "units": (
        CLEAN.replace("\ns1", "\n,um,um,au,au,au,-\ns1"),
        "line 2, column 'x': 'um' is not a number.*`header`",
    ),
    "subtotal": (CLEAN.replace("s2", "Subtotal"), "line 3 holds the totals"),
    "unnamed totals": (CLEAN + "Summe,0,0,3.875,26251,8,\n", "line 6 holds the totals"),
    "date": (CLEAN.replace("Sept2", "2-Sep"), "genes named '2-Sep'.*dates"),
    "date as a number": (CLEAN.replace("Sept2", "45537"), "genes named '45537'.*dates"),
    "repeated site": (CLEAN.replace("s3", "s1"), "line 4, column 'site': 's1' names a second site"),
    "no heading": (CLEAN.replace("ftz", ""), "column 5, which needs a heading"),
    "heading left out": ("x,y,eve\n0.5,1,2,3\n1.5,4,5,6\n", "heading that is missing"),
    "no header": (CLEAN.split("\n", 1)[1], "numbers where the genes' names should be"),
    "no coordinates": ("eve,ftz\n1,2\n3,4\n", "pass the table that has them as `coordinates`"),
    "no genes": ("x,y\n1,2\n3,4\n", "no column of expression"),
    "no rows": (CLEAN.split("\n")[0], "no rows of numbers"),
    "empty": ("", "no rows of numbers"),
    "open quote": (CLEAN.replace("s3", '"s3'), "line 4|quote"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_fault_is_named(read, kind):
    text, message = REFUSED[kind]
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize("n_rows", [2, 500])
def test_a_mark_that_may_group_thousands_needs_the_option(read, mark, n_rows):
    text = "x;y;eve\n" + "1;2;980\n" * n_rows + f"1;2;1{mark}020\n"
    with pytest.raises(
        ValueError, match=rf"line {n_rows + 2}, column 'eve': '1{mark}020' may have.*decimal="
    ):
        read(text)
    assert read(text, decimal=mark).X[-1, 0] == np.float32(1.02)
    assert read(text, decimal=".,".replace(mark, "")).X[-1, 0] == 1020
    assert read(text + f"1;2;0{mark}5\n").X[-2, 0] == np.float32(1.02)


def test_one_column_of_decimal_commas_is_not_split(read):
    with pytest.raises(ValueError, match="sep=';'"):
        read("eve\n1\n2\n", "depth\n0,5\n1,5\n")
    assert read("eve\n1\n2\n", "depth\n0,5\n1,5\n", sep=";").obsm["spatial"].tolist() == [[0.5], [1.5]]


@pytest.mark.parametrize("option", [{"sep": r"\s+"}, {"decimal": "x"}, {"header": -1}, {"join": "rows"}])
def test_a_wrong_option_is_named(read, option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))}="):
        read(CLEAN, **option)


def test_a_label_is_no_row_of_totals(read):
    assert read(CLEAN.replace("1,head", "1,mean")).n_obs == 4


def test_a_table_of_coordinates_may_spell_z_another_way(read):
    assert read("eve\n1\n2\n", "xcoord,ycoord,z\n1.,2.,3.\n4.,5.,6.\n").obsm["spatial"][1].tolist() == [
        4,
        5,
        6,
    ]


def test_encoding_is_an_option(read):
    text = CLEAN.replace("head", "tête").encode("cp1252")
    with pytest.raises(ValueError, match="Pass its `encoding`"):
        read(text)
    assert read(text, encoding="cp1252").obs["region"].iloc[0] == "tête"
    assert_clean(read(CLEAN.encode("utf-16"), encoding="utf-16"))


def test_gzip_and_workbooks(tmp_path):
    (tmp_path / "atlas.csv.gz").write_bytes(gzip.compress(COMMAS.encode()))
    assert_clean(cyl.io.read_atlas(str(tmp_path / "atlas.csv.gz")))
    (tmp_path / "atlas.csv").write_text(CLEAN)
    frame = pd.read_csv(tmp_path / "atlas.csv", na_filter=False)
    book = tmp_path / "atlas.xlsx"
    frame.to_excel(book, startrow=2, startcol=1, index=False)
    assert_clean(cyl.io.read_atlas(book))
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame(["Read me"]).to_excel(writer, sheet_name="notes", header=False, index=False)
        frame.drop(columns=["x", "y"]).to_excel(writer, sheet_name="genes")
        frame[["site", "x", "y"]][::-1].to_excel(writer, sheet_name="places", index=False)
    with pytest.raises(ValueError, match=r"sheets 'genes', 'places'.*`sheet`"):
        cyl.io.read_atlas(book)
    assert_clean(cyl.io.read_atlas(book, book, sheet=("genes", "places")))
    frame.rename(columns={"Sept2": datetime(2024, 9, 2)}).to_excel(book, index=False)
    with pytest.raises(ValueError, match=r"2024-09-02.*dates"):
        cyl.io.read_atlas(book)


GENES = [
    "nan",
    "NA",
    "E(spl)m5-HLH",
    "beta'COP",
    "D",
    "d",
    "y",
    "z",
    "Oct-4",
    "dec-1",
    "Ids",
    "row",
    "bin",
    "mmy",
]


@given(
    genes=st.lists(st.sampled_from(GENES), min_size=2, unique=True),
    sep=st.sampled_from(",;\t "),
    decimal=st.sampled_from(".,"),
    is_named=st.booleans(),
    transpose=st.booleans(),
    seed=st.integers(0, 99),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, genes, sep, decimal, is_named, transpose, seed):
    folder = tmp_path_factory.mktemp("atlas")
    rng = np.random.default_rng(seed)
    names = [f"spot{site}" for site in range(15)]
    values = pd.DataFrame(rng.gamma(1, size=(15, len(genes))), names, genes)
    points = pd.DataFrame(rng.normal(size=(15, 3)), names, list("xyz"))
    (values.T if transpose else values).to_csv(
        folder / "a", sep=sep, decimal=decimal, index=is_named or transpose
    )
    shuffled = points.sample(frac=1, random_state=seed) if is_named else points
    shuffled.to_csv(folder / "b", sep=sep, decimal=decimal, index=is_named)
    atlas = cyl.io.read_atlas(folder / "a", folder / "b", transpose=transpose or None)
    assert list(atlas.var_names) == genes
    assert_allclose(atlas.X, values, rtol=1e-6)
    assert_allclose(atlas.obsm["spatial"], points, rtol=1e-11)


def test_missing_values_become_nan(read, caplog):
    atlas = read("x,y,eve,ftz,twi\n0,0,,NA,\n0,1,2,3,\n1,1,n/a,5,\n")
    assert_array_equal(atlas.X, [[np.nan, np.nan], [2, 3], [np.nan, 5]])
    assert "no values for 'twi'" in caplog.text


def test_repeated_genes_keep_their_name(read, caplog):
    with pytest.warns(UserWarning, match="not unique"):
        atlas = read(CLEAN.replace("ftz", "eve"))
    assert list(atlas.var_names) == ["eve", "eve", "Sept2"]
    assert "several genes named 'eve'" in caplog.text


def test_true_and_false_are_a_binary_atlas_or_else_an_annotation(read):
    assert read("eve,ftz\nTRUE,FALSE\nFALSE,FALSE\n", "0\n1\n").X.tolist() == [[1, 0], [0, 0]]
    assert list(read("x,y,eve,kept\n0,0,2,True\n0,1,3,False\n").var_names) == ["eve"]


def test_annotations_and_ids_are_not_genes(read):
    text = "cell_id,x_centroid,y_centroid,cell_area,cluster,eve,score,type/state\n"
    text += "7,1,2,30.5,1,4,9,a\n3,5,6,20,2,0,8,b\n"
    atlas = read(text, obs_columns="score")
    assert (list(atlas.obs_names), list(atlas.var_names)) == (["7", "3"], ["eve"])
    assert list(atlas.obs) == ["cell_area", "cluster", "score", "type_state"]
    numbered = "well,xcoord,ycoord,eve\n" + "".join(f"{row},0,{row},1\n" for row in range(12))
    with pytest.raises(ValueError, match="name_column='well'"):
        read(numbered)
    assert list(read(numbered, name_column="well").var_names) == ["eve"]
    assert list(read(numbered, gene_columns="well").var_names) == ["well", "eve"]
    with pytest.raises(ValueError, match="'all' is the sum"):
        read("x,y,a,b,c,all\n0,0,1,2,3,6\n0,1,2,2,5,9\n")
    with pytest.raises(ValueError, match="`obs_columns` names 'scor'"):
        read(text, obs_columns="scor")


@pytest.mark.parametrize(
    ("header", "genes"),
    [
        ("x,y,z,eve,ftz", ["eve", "ftz"]),
        ("eve,ftz,X,Y,Z", ["eve", "ftz"]),
        ("xcoord,ycoord,eve,y,z", ["eve", "y", "z"]),
        ("X,Y,eve,y,z", ["eve", "y", "z"]),
        ("x (µm),y (µm),eve,ftz,x", ["eve", "ftz", "x"]),
        ("x,y,eve,ftz,z", None),
        ("eve,x,y,z,zen", None),
        ("x,y,eve,ftz,y", None),
        ("eve,ftz,twi,y,z", None),
        ("center_x,center_y,z,eve,ftz", None),
    ],
)
def test_genes_named_like_coordinates(read, header, genes):
    text = f"{header}\n1.5,2.5,3.5,4.5,5.5\n2.5,1.5,0.5,3.5,4.5\n"
    if genes:
        assert list(read(text).var_names) == genes
    else:
        with pytest.raises(ValueError, match=r"spatial_columns|Rename"):
            read(text)


def test_z_with_counts_beside_x_and_y_needs_the_options(read):
    text = "x,y,z,eve\n100.5,200.5,3,4\n300.5,150.5,0,2\n"
    with pytest.raises(ValueError, match="may be coordinates, or include a gene"):
        read(text)
    assert list(read(text, spatial_columns=["x", "y"], gene_columns="z").var_names) == ["z", "eve"]
    assert read(text, spatial_columns=("x", "y", "z")).obsm["spatial"].shape == (2, 3)
    with pytest.raises(ValueError, match="'x', 'y', 'z' may be genes or coordinates"):
        read(text, "0 1\n2 3\n")


NAMED = "cell_id,eve,ftz\n10,1,2\n2,3,4\n7,5,6\n"


@pytest.mark.parametrize(
    "places",
    [
        "cell_id,x,y\n7,5,6\n10,1,2\n2,3,4\n",
        "x,y,ID\n5,6,7.0\n1,2,10.0\n3,4,2.0\n",
        ",barcode,x,y\n0,7,5,6\n1,10,1,2\n2,2,3,4\n",
        '"ap" "dv"\n"7" 5 6\n"99" 0 0\n"10" 1 2\n"2" 3 4\n',
        "y,x\n2,1\n4,3\n6,5\n",
        "# x y\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n5.0e+00 6.0e+00\n",
    ],
)
def test_rows_are_joined_by_name_where_both_have_names(read, places):
    atlas = read(NAMED, places)
    assert list(atlas.obs_names) == ["10", "2", "7"]
    assert_array_equal(atlas.obsm["spatial"], atlas.X)


def test_a_join_that_fails_names_the_sites(read):
    with pytest.raises(ValueError, match=r"no coordinates for 1 of the 3 sites.*'2'"):
        read(NAMED, "id,x,y\n10,0,0\n7,0,1\n")
    with pytest.raises(ValueError, match=r"places.csv, line 4, column 'id': '7' names a second site"):
        read(NAMED, "id,x,y\n10,0,0\n7,0,1\n7,1,1\n2,1,0\n")
    with pytest.raises(ValueError, match="may be the sites' names or a coordinate"):
        read(NAMED, "7,5,6\n10,1,2\n2,3,4\n")
    assert read(NAMED, "7,5,6\n10,1,2\n2,3,4\n", name_column=(None, "1")).obsm["spatial"][0].tolist() == [
        1,
        2,
    ]
    others = "id,x,y\na,1,2\nb,3,4\nc,5,6\n"
    with pytest.raises(ValueError, match=r"named like 'a', 'b', 'c'.*join='order'"):
        read(NAMED, others)
    assert read(NAMED, others, join="order").obsm["spatial"].tolist() == [[1, 2], [3, 4], [5, 6]]
    with pytest.raises(ValueError, match="line 2 has another 'region'"):
        read("eve,region\n1,a\n2,a\n3,b\n", "x,y,region\n0,0,b\n0,1,a\n1,1,a\n")


@pytest.mark.parametrize(
    "texts",
    [
        ("gene,a,b,c\neve,1,2,3\nNA,4,5,6\n", "x,y\n0,1\n2,3\n4,5\n"),
        (",a,b,c\neve,1,2,3\nNA,4,5,6\n", "x,y\n0,1\n2,3\n4,5\n"),
        ("a, b, c, gene\n1, 2, 3, eve\n4, 5, 6, NA\n", "x, y\n0, 1\n2, 3\n4, 5\n"),
        ("eve,1,2,3\nNA,4,5,6\n", "x,y\n0,1\n2,3\n4,5\n"),
        (",1,2,3\neve,1,2,3\nNA,4,5,6\n", "id,x,y\n3,4,5\n1,0,1\n2,2,3\n"),
        (",a,b,c\nx,0,2,4\ny,1,3,5\neve,1,2,3\nNA,4,5,6\n",),
    ],
)
def test_a_transposed_table_needs_the_option(read, texts):
    with pytest.raises(ValueError, match=r"has \d rows x 3 columns.*transpose=True"):
        read(*texts)
    atlas = read(*texts, transpose=True)
    assert atlas.to_df().to_dict("list") == {"eve": [1, 2, 3], "NA": [4, 5, 6]}
    assert atlas.obsm["spatial"].tolist() == [[0, 1], [2, 3], [4, 5]]


def test_row_numbers_are_not_trusted_as_names(read):
    with pytest.raises(ValueError, match=r"no coordinates for 2 of the 2 sites.*'a', 'b'"):
        read(",barcode,eve\n0,a,1\n1,b,2\n", ",barcode,x\n0,c,1\n1,d,2\n")
    texts = ",eve\n1,5\n2,6\n", "cell_id,x\n3,30\n2,20\n1,10\n"
    with pytest.raises(ValueError, match=r"only counted.*join='name'"):
        read(*texts)
    assert read(*texts, join="name").obsm["spatial"].tolist() == [[10], [20]]


def test_a_square_table_and_the_text_of_a_transposed_one(read):
    with pytest.raises(ValueError, match="rows may be genes"):
        read(",a,b\nc,1,2\nd,3,4\n", "x\n0\n1\n")
    atlas = read("gene,ensembl,a,b\neve,FBgn1,1,2\nftz,FBgn2,3,4\n", "x\n0\n1\n", transpose=True)
    assert atlas.var["ensembl"].to_dict() == {"eve": "FBgn1", "ftz": "FBgn2"}


def test_the_result_maps_and_saves(embryo, tmp_path):
    adata, original = embryo
    frame = original.to_df().join(original.obs)
    frame[["x", "y", "z"]] = original.obsm["spatial"]
    frame.to_csv(tmp_path / "atlas.csv")
    cyl.io.read_atlas(tmp_path / "atlas.csv").write_h5ad(tmp_path / "atlas.h5ad")
    atlas = ad.read_h5ad(tmp_path / "atlas.h5ad")
    assert list(atlas.obs["germ_layer"]) == list(original.obs["germ_layer"])
    ours, theirs = (
        cyl.tl.map_to_atlas(adata, each, temperature=0.2, copy=True) for each in (atlas, original)
    )
    assert list(ours.obs["atlas_site"]) == list(theirs.obs["atlas_site"])


def test_the_published_fly_atlas(real_data, fly):
    folder = real_data / "fly"
    with pytest.raises(ValueError, match=r"3,039 rows x 84 .* 6,078 x 3 .*join='first'"):
        cyl.io.read_atlas(folder / "bdtnp.txt.gz", folder / "geometry.txt.gz")
    atlas = cyl.io.read_atlas(folder / "bdtnp.txt.gz", folder / "geometry.txt.gz", join="first")
    assert_array_equal(atlas.X, fly[1].X)
    assert_array_equal(atlas.obsm["spatial"], fly[1].obsm["spatial"])
    binary = cyl.io.read_atlas(folder / "binarized_bdtnp.csv.gz", folder / "geometry.txt.gz", join="first")
    assert list(binary.var_names) == list(atlas.var_names) == list(fly[1].var_names)
    assert set(binary.X.ravel()) == {0, 1}


def test_every_fly_gene_is_read_as_a_gene(real_data, fly, tmp_path):
    np.savetxt(tmp_path / "places.txt", np.random.default_rng(0).normal(size=(1297, 2)))
    atlas = cyl.io.read_atlas(real_data / "fly" / "dge_raw.txt.gz", tmp_path / "places.txt", transpose=True)
    assert list(atlas.var_names) == list(fly[0].var_names)
    assert_array_equal(atlas.X, fly[0].X.toarray())


def test_xenium_cells_are_joined_by_their_numbers(real_data, tmp_path):
    section = ad.read_h5ad(real_data / "xenium" / "section.h5ad")[::-100].copy()
    section.to_df().to_csv(tmp_path / "counts.csv")
    atlas = cyl.io.read_atlas(tmp_path / "counts.csv", real_data / "xenium" / "cells.csv.gz")
    assert list(atlas.var_names) == list(section.var_names)
    assert_allclose(atlas.obsm["spatial"], section.obsm["spatial"])
    assert "cell_area" in atlas.obs


@pytest.fixture
def section():
    """Counts, coordinates and IDs of 40 cells, and a shuffle of them."""
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(3, (40, 12)), columns=[f"Gene{gene}" for gene in range(12)])
    points = pd.DataFrame(rng.uniform(0, 900, (40, 2)), columns=["center_x", "center_y"])
    return counts, points, rng.choice(90_000, 40, replace=False), rng.permutation(40)


SPELLINGS = {
    "numbers": lambda ids: ids,
    "long numbers": lambda ids: ids + 3_000_000_000_000_000_000,
    "longer numbers": lambda ids: [f"{10**37 + int(each)}" for each in ids],
    "floats": lambda ids: ids.astype(float),
    "barcodes": lambda ids: [f"c{each}-1" for each in ids],
    "a count": lambda ids: np.arange(1, len(ids) + 1),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize(
    ("ours", "theirs"), [("cell", "X"), ("V1", "EntityID"), ("key", "uid"), ("", "label")]
)
def test_ids_are_found_under_any_heading_and_in_any_place(read, section, spelling, ours, theirs):
    counts, points, ids, shuffle = section
    ids = SPELLINGS[spelling](ids)
    genes = pd.concat([pd.Series(ids, name=ours), counts], axis=1)
    places = points.assign(fov=7, volume=900.5, **{theirs: ids}).iloc[shuffle]
    atlas = read(genes.to_csv(index=False), places.to_csv(index=False))
    assert_allclose(atlas.obsm["spatial"], points)
    assert_array_equal(atlas.X, counts)


@pytest.mark.parametrize("are_counted", [False, True])
@pytest.mark.parametrize(("ours", "theirs"), [("cell", "X"), ("key", "uid"), ("cell", "cell_id")])
def test_ids_that_disagree_are_never_paired_by_order(read, section, ours, theirs, are_counted):
    counts, points, ids, shuffle = section
    genes = counts.assign(**{ours: ids}).to_csv(index=are_counted)
    places = points.assign(volume=1.5, **{theirs: ids[shuffle] + 100_000}).to_csv(index=are_counted)
    with pytest.raises(ValueError, match=r"name_column.*join='order'"):
        read(genes, places)
    assert_allclose(read(genes, places, join="order").obsm["spatial"], points)


def test_ids_that_are_not_to_name_the_rows_must_still_agree(read, section):
    counts, points, ids, shuffle = section
    genes = counts.assign(cell=ids).to_csv(index=False)
    for options in ({"name_column": False}, {"join": "first"}):
        with pytest.raises(ValueError, match="in another order"):
            read(genes, points.assign(EntityID=ids).iloc[shuffle].to_csv(index=False), **options)
        atlas = read(genes, points.assign(EntityID=ids).to_csv(index=False), **options)
        assert_allclose(atlas.obsm["spatial"], points)


def test_a_table_that_was_sorted_after_it_was_numbered_is_not_paired_by_order(section):
    counts, points, _, shuffle = section
    assert_allclose(cyl.io.read_atlas(counts, points).obsm["spatial"], points)
    assert_allclose(cyl.io.read_atlas(counts, pd.DataFrame(points.to_numpy())).obsm["spatial"], points)
    with pytest.raises(ValueError, match="another 'row number'"):
        cyl.io.read_atlas(counts, points.iloc[shuffle])


@pytest.mark.parametrize("dtype", ["int64", "Int64", "int64[pyarrow]", "Sparse[int]", "str"])
def test_dataframes_and_parquet(section, tmp_path, dtype):
    counts, points, ids, shuffle = section
    genes = counts.astype(dtype).set_axis(ids).assign(group=pd.Categorical([1, 2] * 20))
    places = points.assign(barcode=[str(each).encode() for each in ids]).iloc[shuffle]
    before = genes.copy()
    places.to_parquet(tmp_path / "places.parquet")
    for coordinates in (places, tmp_path / "places.parquet"):
        atlas = cyl.io.read_atlas(genes, coordinates)
        assert list(atlas.obs_names) == list(map(str, ids))
        assert list(atlas.obs["group"]) == ["1", "2"] * 20
        assert_array_equal(atlas.X, counts)
        assert_allclose(atlas.obsm["spatial"], points)
    atlas.write_h5ad(tmp_path / "atlas.h5ad")
    pd.testing.assert_frame_equal(genes, before)


def test_a_vendors_folder_is_sent_to_its_reader(tmp_path):
    for path in (tmp_path, tmp_path / "filtered_feature_bc_matrix.h5"):
        with pytest.raises(ValueError, match=r"read.vizgen.*read.nanostring.*visium_hd"):
            cyl.io.read_atlas(path)
    with pytest.raises(TypeError, match="`expression` must be a path or a DataFrame"):
        cyl.io.read_atlas(np.ones((3, 3)))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("n_axes", [2, 3])
def test_numbered_coordinates_may_count_from_zero(first, n_axes):
    points = np.random.default_rng(0).uniform(0, 100, (4, n_axes))
    places = pd.DataFrame(points, columns=[f"spatial_{first + axis}" for axis in range(n_axes)])
    genes = pd.DataFrame(VALUES, columns=["eve", "ftz", "twi"])
    for atlas in (cyl.io.read_atlas(genes, places), cyl.io.read_atlas(places.join(genes))):
        assert_array_equal(atlas.obsm["spatial"], points)
        assert list(atlas.var_names) == ["eve", "ftz", "twi"]
