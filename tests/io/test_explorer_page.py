"""The explorer as its readers use it, in Chromium."""

import io
import os
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cytolabe as cyl

ODD_NAMES = ["<b>", "</script>", "beta'COP", "a&b#c,d", "__proto__", "nan", "D", "d", "$x 5%+é", '"<!--']
CAPTION, LEGEND = 108, 105  # rows of a saved picture
DARKEST = (0x23, 0x10, 0x4F)


class Reader:
    """Someone at a page, or at a frame of it."""

    def __init__(self, page):
        self.page = self.frame = page

    def open(self, address):
        self.page.goto("about:blank")
        self.page.goto(address)
        return self.settle()

    def settle(self):
        self.frame.wait_for_selector("#stage[aria-busy=false]")
        expect(self.frame.locator("[aria-busy=true]")).to_have_count(0)
        return self

    def search(self, text, key="Enter"):
        self.frame.fill("#search", text)
        self.frame.press("#search", key)
        return self.settle()

    def texts(self, selector):
        return self.frame.locator(selector).all_text_contents()

    def link(self):
        self.frame.click("#copy-link")
        self.page.keyboard.press("Escape")
        return self.frame.input_value("#link-text")

    def download(self):
        with self.page.expect_download() as saved:
            self.frame.click("#save-png")
        return saved.value

    def picture(self):
        image = Image.open(io.BytesIO(self.download().path().read_bytes()), formats=["PNG"])
        return np.asarray(image.convert("RGB"))

    def point_at(self, color):
        """Where in the window the middle one of this colour's pixels is."""
        picture, box = self.picture(), self.frame.locator("#stage").bounding_box()
        y, x = np.median(pixels(picture, color), axis=0) * box["width"] / picture.shape[1]
        return box["x"] + x, box["y"] + y

    def decoded(self, kind):
        script = """async (kind) => {
            const { genes, readGene } = await import("explorer/data.js");
            const read = await Promise.all(genes.names.map((_, gene) => readGene(gene)));
            return JSON.stringify(read.flatMap((each) => (each[kind] ? [[...each[kind].values]] : [])));
        }"""
        return (
            pd.read_json(io.StringIO(self.frame.evaluate(script, kind)), precise_float=True).to_numpy(float).T
        )


def pixels(picture, color):
    """Rows and columns; the legend, at the foot of the picture, is left out."""
    return np.argwhere((picture[:-LEGEND] == color).all(axis=2))


def place(picture, color):
    """Rightward and upward from the middle of the panel."""
    y, x = np.median(pixels(picture, color), axis=0) - np.array(picture.shape[:2]) / 2
    return x, -y


def sites_of(values, coordinates, names=None):
    sites = ad.AnnData(np.asarray(values, np.float32), obsm={"spatial": np.asarray(coordinates, float)})
    if names is not None:
        sites.var_names = names
    return sites


def grid(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Playwright's own flags already turn off the browser's background networking.
        yield playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def reader(browser):
    """Offline; a request for anything but a file, or an error in the console, fails the test."""
    with browser.new_context(viewport={"width": 740, "height": 440}, offline=True) as context:
        page, faults = context.new_page(), []
        page.on("request", lambda sent: sent.is_navigation_request() or faults.append(sent.url))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.on("pageerror", lambda error: faults.append(error))
        yield Reader(page)
    assert faults == []


@pytest.fixture
def write(tmp_path):
    return lambda sites, **options: cyl.io.write_explorer(
        sites, tmp_path / "a page.html", **options
    ).path.as_uri()


@pytest.fixture
def projection(mapped):
    return cyl.tl.project_genes(*mapped), mapped[1]


def test_the_page_holds_the_values(reader, write, projection, monkeypatch):
    monkeypatch.setattr("cytolabe.pl._explorer.packing._BLOCK_VALUES", 10_000)
    projected, atlas = projection
    projected.X[:, 0] = 7
    projected.X[3, 1], projected.X[4, 2], projected.X[5, 3], projected.X[6, 4] = np.nan, 1e2, -1e4, 1e6
    reader.open(write(projected, measured=atlas))
    shared = projected.var_names.intersection(atlas.var_names)
    for kind, values in {"predicted": projected.X, "measured": atlas[:, shared].X}.items():
        low, high = np.nanpercentile(values, [1, 99], axis=0)
        decoded = reader.decoded(kind)
        assert (np.isnan(decoded) == np.isnan(values)).all()
        assert (np.nanmax(abs(decoded - values), axis=0) <= 0.00501 * (high - low)).all()


def test_a_gene_comes_with_its_fit_its_reliability_and_its_likes(reader, write, projection):
    projected, atlas = projection
    projected.obs["atlas_supported"] = np.arange(projected.n_obs) % 3 > 0
    projected.X[::3] *= 5
    marker, other = (projected.var.query(query).index[0] for query in ("atlas_marker", "~atlas_marker"))
    reader.open(write(projected, measured=atlas))
    for gene in (marker, other):
        (card,) = reader.search(gene).texts("#shown li")
        assert f"Reliability {projected.var.loc[gene, 'atlas_reliability']:.2f}" in card
        assert ("no evidence" in card, "Not measured" in card) == (gene == marker, gene == other)
        if gene == marker:
            assert f"r = {np.corrcoef(projected[:, gene].X.T, atlas[:, gene].X.T)[0, 1]:.2f}" in card
        expected = cyl.get.similar_genes(projected, gene, n_genes=projected.n_vars)["r"]
        listed = expected[reader.texts("#similar .name")]
        # Genes that tie to the third decimal may change places.
        np.testing.assert_allclose(listed, expected[:20], atol=0.002)
        np.testing.assert_allclose(np.array(reader.texts("#similar .score"), float), listed, atol=0.007)
    reader.page.click("#similar .pick >> nth=2")
    assert reader.settle().texts("#shown .name") == [listed.index[2]]


def test_sites_have_the_colours_of_virtual_embryo(reader, write):
    sites = sites_of(np.random.default_rng(0).random((24, 3)), grid(6, 4), ["a", "b", "c"])
    sites.uns["projection"], sites.obs["atlas_supported"] = {"atlas_key": "atlas"}, np.arange(24) % 7 > 0
    reader.open(write(sites, show="a"))
    for genes in ("a", "ab", "abc"):
        picture = (reader if genes == "a" else reader.search(genes[-1], "Shift+Enter")).picture()
        dots = cyl.pl.virtual_embryo(sites, list(genes), overlay=genes != "a").collections[0]
        (top, left), (bottom, right) = np.percentile(
            np.argwhere(picture[CAPTION:-LEGEND].min(2) < 250), [0, 100], 0
        )
        radius = 0.675 * (right - left) / 6.35
        columns = np.linspace(left + radius, right - radius, 6).astype(int)
        rows = CAPTION + np.linspace(bottom - radius, top + radius, 4).astype(int)
        x, y = np.asarray(dots.get_offsets(), int).T
        np.testing.assert_allclose(picture[rows[y], columns[x]], 255 * dots.get_facecolors()[:, :3], atol=5)
    reader.page.get_by_label("Remove b").click()
    assert reader.settle().texts("#shown .name") == ["a", "c"]


def test_measured_is_drawn_beside_predicted(reader, write):
    coordinates = grid(4, 12)
    low, high = (sites_of(coordinates[:, [1]] == row, coordinates) for row in (1, 10))
    picture = reader.open(write(high, measured=low)).picture()
    left, right = np.array_split(picture, 2, axis=1)
    assert place(left, DARKEST)[1] < -100
    assert place(right, DARKEST)[1] > 100


def test_views_mirror_and_keys_turn_the_embryo(reader, write):
    coordinates = grid(11, 3, 5)
    coordinates = coordinates[abs(coordinates[:, 0] - 5) <= 5 - coordinates[:, 1]]  # longest at y = 0
    corner = (coordinates == [2, 2, 4]).all(axis=1)  # anterior, outside, dorsal
    reader.open(write(sites_of(corner[:, None], coordinates)))
    reader.page.get_by_role("button", name="Posterior").click()
    assert not len(pixels(reader.picture(), DARKEST))
    for view in ("Dorsal", "Anterior", "Lateral"):
        reader.page.get_by_role("button", name=view).click()
        assert list(np.sign(place(reader.picture(), DARKEST))) == [-1, 1]
    for _ in range(6):
        reader.page.press("#tissue", "ArrowDown")  # the top turns toward the reader
    assert list(np.sign(place(reader.picture(), DARKEST))) == [-1, -1]
    reader.page.click("#mirror")
    rows = pixels(picture := reader.picture(), DARKEST)[:, 0] - len(picture) / 2
    assert rows.min() == pytest.approx(-rows.max(), abs=12)
    reader.page.get_by_role("button", name="Ventral").click()
    assert not len(pixels(reader.picture(), DARKEST))
    reader.page.press("#tissue", "Enter")
    x, _, z = coordinates[int(reader.settle().texts("#site-name")[0].split()[1])]
    assert (x, z) == (5, 0)


@pytest.mark.parametrize("kind", ["image", "flat", "line", "slides"])
def test_sections_and_lines_lie_flat_and_can_be_clicked(reader, write, kind):
    coordinates = (
        grid(12) if kind == "line" else np.vstack([grid(6, 4), grid(6, 4)][: 1 + (kind == "slides")])
    )
    values = np.zeros((len(coordinates), 3)) + np.array([0, 0.5, 9])
    values[-1] += [2, 0, 0.25]
    sites = sites_of(
        values, np.pad(coordinates, [(0, 0), (0, int(kind == "flat"))]), ["spot", "flat", "high"]
    )
    sites.obs["slide"] = np.where(np.arange(sites.n_obs) < 24, "first", "second")
    if kind == "image":
        sites.uns["spatial"] = {}
    reader.open(write(sites, library_key="slide" if kind == "slides" else None))
    x, y = place(reader.picture(), DARKEST)
    assert (x > 400, y > 0) == (True, kind in ("flat", "slides"))
    reader.page.click("#mirror")
    assert place(reader.picture(), DARKEST) == pytest.approx((-x, y), abs=5)
    reader.page.mouse.click(*reader.point_at(DARKEST))
    expect(reader.page.locator("#site-name")).to_have_text(f"Site {sites.obs_names[-1]}")
    assert reader.settle().texts("#top-genes .name") == ["spot", "high", "flat"]
    reader.page.select_option("#ranking", "highest")
    assert reader.settle().texts("#top-genes .name") == ["high", "spot", "flat"]
    np.testing.assert_allclose(np.array(reader.texts("#top-genes .score"), float), [9.25, 2, 0.5], atol=0.01)


def test_a_link_restores_the_view(reader, write, projection):
    address, genes = write(projection[0], measured=projection[1]), list(projection[0].var_names[[3, 90]])
    reader.open(address).search(genes[0]).search(genes[1], "Shift+Enter")
    page, start = reader.page, reader.picture()
    page.click("#mirror")
    page.mouse.move(500, 340)
    page.mouse.down()
    page.mouse.move(540, 320, steps=2)
    page.mouse.up()
    page.mouse.wheel(0, -40)
    page.press("#tissue", "Shift+ArrowLeft")
    page.press("#tissue", "Enter")
    before, sidebar, link = reader.settle().picture(), reader.texts("aside"), reader.link()
    page.wait_for_function("(link) => location.href === link", arg=link)
    assert (before != start).any(axis=2).mean() > 0.05
    assert (reader.open(link).picture() != before).any(axis=2).mean() < 0.001
    assert (reader.texts("aside"), reader.texts("#shown .name")) == (sidebar, genes)

    page.goto(f"{address}#gene=absent&gene={genes[1]}&camera=1_x&site=99999")
    expect(page.locator("#failure")).to_have_text("This page has no gene named absent.")
    assert reader.settle().texts("#shown .name") == [genes[1]]
    expect(page.locator("#site")).to_be_hidden()


def test_names_stay_text(reader, write):
    title, values = "</title><i>&amp; $style", np.random.default_rng(0).random((24, len(ODD_NAMES) + 1))
    values[9] = 2
    sites = sites_of(values, grid(6, 4))
    sites.obs_names, sites.var["symbol"] = "<u>" + sites.obs_names, [*ODD_NAMES, "nan"]
    sites.var_names = "FBgn" + sites.var_names
    page = reader.open(write(sites, title=title, gene_symbols="symbol")).page
    assert [page.title()] == reader.texts("h1") == [title]
    for name in [*ODD_NAMES, "nan (2)"]:
        assert reader.search(name).texts("#shown .name") == [name]
    assert reader.search("fbgn4").texts("#shown .name") == ["__proto__"]
    page.fill("#search", "D")
    assert reader.texts("#matches .name") == ["D", "d", "a&b#c,d"]
    page.press("#search", "ArrowDown")
    page.press("#search", "Enter")
    assert reader.settle().texts("#shown .name") == ["d"]

    page.mouse.move(*reader.search("</script>").point_at(DARKEST))
    expect(page.locator("#tooltip")).to_have_text("Site <u>9\n</script>: 2.000")
    reader.search("a&b#c,d", "Shift+Enter").search("$x 5%+é", "Shift+Enter").search("D", "Shift+Enter")
    assert reader.open(reader.link()).texts("#shown .name") == ["</script>", "a&b#c,d", "$x 5%+é"]
    page.evaluate("""() => {
        window.written = [];
        CanvasRenderingContext2D.prototype.fillText = (text) => written.push(text);
    }""")
    assert reader.download().suggested_filename.endswith("+a&b#c,d+$x 5%+é.png")
    assert "</script> + a&b#c,d + $x 5%+é" in page.evaluate("written")
    assert page.locator("b, i, u").count() == 0


def test_it_shows_in_a_narrow_notebook_without_its_file(reader, tmp_path):
    sites = sites_of(np.eye(24)[:, : len(ODD_NAMES)], grid(6, 4), ODD_NAMES)
    shown = cyl.io.write_explorer(sites, tmp_path / "my page.html", title='"&lt;')
    output = shown._repr_html_()
    shown.path.unlink()
    (notebook := tmp_path / "notebook.html").write_text("<!doctype html><body>")
    reader.page.set_viewport_size({"width": 360, "height": 720})
    reader.page.goto(notebook.as_uri())
    reader.page.evaluate("(output) => { document.body.innerHTML = output; }", output)
    reader.frame = reader.page.query_selector("iframe").content_frame()
    assert reader.settle().search("beta'COP").texts("#shown .name, h1") == ['"&lt;', "beta'COP"]
    assert reader.link().startswith("my%20page.html#gene=beta%27COP&")
    assert place(reader.picture(), DARKEST)[0] < -100
    assert reader.frame.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_file_that_was_cut_short_says_so(reader, tmp_path, embryo):
    path = cyl.io.write_explorer(embryo[1], tmp_path / "page.html").path
    whole = path.read_bytes()
    for length in (len(whole) // 2, len(whole) - 100):
        path.write_bytes(whole[:length])
        reader.page.goto(path.as_uri())
        expect(reader.page.locator("#failure")).to_contain_text("This file is incomplete")


def test_a_browser_without_webgl_is_told_so(browser, write, embryo):
    with browser.new_page() as page:
        page.add_init_script("HTMLCanvasElement.prototype.getContext = () => null")
        page.goto(write(embryo[1]))
        expect(page.locator("#failure")).to_contain_text("WebGL 2")
