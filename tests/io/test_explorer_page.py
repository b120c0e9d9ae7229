"""The explorer as its readers use it, in Chromium."""

import io
import os
import re
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cytolabe as cyl

ODD_NAMES = ["<b>", "</script>", "beta'COP", "a&b#c,d", "__proto__", "nan", "D", "d", "$x 5%+é", '"<!--']
LONG_NAMES = [f"{letter}_long_name_of_a_gene_that_goes_on_and_on" for letter in "ABC"]
CAPTION = 120  # rows of a saved picture
LEGEND = 138
WINDOW = {"width": 740, "height": 440}
PHONE = {"width": 390, "height": 700}
DARKEST = (0x23, 0x10, 0x4F)
# Notes what the page last wrote on its canvas, and where in the stage; scaling the pen starts a new picture.
WATCH_THE_PEN = """
const pen = CanvasRenderingContext2D.prototype;
const { scale, fillText, arc } = pen;
pen.scale = function (...given) {
    Object.assign(window, { written: [], rings: 0 });
    scale.apply(this, given);
};
pen.fillText = function (text, x, y, squeezedTo) {
    const { a, e, f } = this.getTransform();
    const { width, actualBoundingBoxRight: reach } = this.measureText(text);
    written.push({ text, x: x + e / a, y: y + f / a, reach, isSqueezed: squeezedTo < width });
    fillText.call(this, text, x, y, squeezedTo);
};
pen.arc = function (...given) {
    rings++;
    arc.apply(this, given);
};
if (location.search === "?no-webgl") HTMLCanvasElement.prototype.getContext = () => null;
"""


class Reader:
    """Someone at a page, or at a frame of it."""

    def __init__(self, page):
        self.page = page
        self.frame = page

    def load(self, address):
        self.page.goto("about:blank")
        self.page.goto(address)
        return self.settle()

    def open(self, address):
        """Loading is slow, so a page that is there already only follows a link to how it opens."""
        if self.page.url.partition("#")[0] != address:
            return self.load(address)
        self.page.evaluate("location.hash = performance.now()")
        return self.settle()

    def settle(self):
        self.frame.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        self.frame.wait_for_selector("body:has(#stage[aria-busy=false]):not(:has([aria-busy=true]))")
        return self

    def click(self, name):
        self.frame.get_by_role("button", name=name, exact=True).first.click()
        return self.settle()

    def color_by(self, name):
        self.frame.select_option("#color-by", name)
        return self.settle()

    def written(self):
        return pd.DataFrame(self.settle().frame.evaluate("written"))

    def screenshot(self):
        """The stage as it is seen, which is quicker to get than a saved picture."""
        png = self.page.screenshot(clip=self.settle().frame.locator("#stage").bounding_box())
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGB"))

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
        box = self.frame.locator("#stage").bounding_box()
        y, x = np.median(pixels(self.screenshot(), color, zoom=1), axis=0)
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


def pixels(picture, color, zoom=3):
    """Rows and columns; the legend, at the foot of the picture, is left out."""
    return np.argwhere((picture[: -LEGEND * zoom // 3] == color).all(axis=2))


def place(picture, color, zoom=3):
    """Rightward and upward from the middle of the panel, in the pixels of a saved picture."""
    y, x = (np.median(pixels(picture, color, zoom), axis=0) - np.array(picture.shape[:2]) / 2) * 3 / zoom
    return x, -y


def colors_on_grid(picture, zoom=3):
    """Of the sites of `grid(6, 4)`, in their order."""
    first = CAPTION * zoom // 3
    is_inked = picture[first : -LEGEND * zoom // 3].min(axis=2) < 250
    (top, left), (bottom, right) = np.percentile(np.argwhere(is_inked), [0, 100], axis=0)
    radius = 0.675 * (right - left) / 6.35
    columns = np.linspace(left + radius, right - radius, 6).astype(int)
    rows = first + np.linspace(top + radius, bottom - radius, 4).astype(int)
    x, y = grid(6, 4).T
    return picture[rows[y], columns[x]].astype(int)


def colors_in_plot(sites, names, **options):
    """The same from `pl.virtual_embryo`."""
    dots = cyl.pl.virtual_embryo(sites, names, **options).collections[0]
    x, y = np.asarray(dots.get_offsets()).T
    return 255 * dots.get_facecolors()[np.lexsort([-y, x]), :3]


def sites_of(values, coordinates, names=None):
    sites = ad.AnnData(np.asarray(values, np.float32), obsm={"spatial": np.asarray(coordinates, float)})
    if names is not None:
        sites.var_names = names
    return sites


def grid(*shape):
    return np.indices(shape).reshape(len(shape), -1).T


@pytest.fixture(scope="module")
def window():
    chromium = shutil.which("chromium")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `chromium` on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        # Playwright's own flags already turn off the browser's background networking.
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        page = browser.new_page(offline=True, has_touch=True)
        page.add_init_script(WATCH_THE_PEN)
        yield page


@pytest.fixture
def reader(window):
    """Offline; a request for anything but a file, or an error in the console, fails the test."""
    faults = []
    listeners = {
        "request": lambda sent: sent.is_navigation_request() or faults.append(sent.url),
        "console": lambda said: said.type == "error" and faults.append(said.text),
        "pageerror": lambda error: faults.append(error),
    }
    window.set_viewport_size(WINDOW)
    for event, listener in listeners.items():
        window.on(event, listener)
    yield Reader(window)
    for event, listener in listeners.items():
        window.remove_listener(event, listener)
    assert faults == []


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    def address_of(sites, **options):
        path = tmp_path_factory.mktemp("explorer") / "a page.html"
        return cyl.io.write_explorer(sites, path, **options).path.as_uri()

    return address_of


@pytest.fixture(scope="module")
def projection(_mapped, _embryo):
    return cyl.tl.project_genes(_mapped, _embryo[1]), _embryo[1]


@pytest.fixture(scope="module")
def predictions(projection, write):
    """A projection with sites that no cells reach, its atlas, and their page."""
    projected = projection[0].copy()
    projected.obs["atlas_supported"] = np.arange(projected.n_obs) % 3 > 0
    projected.X[::3] *= 5
    return projected, projection[1], write(projected, measured=projection[1])


@pytest.fixture(scope="module")
def section(write):
    """A small section with genes and annotations of every kind, and its page."""
    rng = np.random.default_rng(0)
    values = rng.random((24, 9))
    values[:, 3] = 5 + 0.01 * values[:, 3]
    values[:, 5] = np.linspace(0, 1, 24)
    values[:, 6:] = values[:, [5]]
    sites = sites_of(values, grid(6, 4), ["a", "b", "c", "flat", "noise", "ramp", *LONG_NAMES])
    sites.uns["projection"] = {"atlas_key": "atlas"}
    sites.obs["atlas_supported"] = np.arange(24) % 7 > 0
    sites.var["atlas_reliability"] = np.where(sites.var_names == "noise", 0.1, 1)
    sites.obs["<i>region"] = pd.Categorical(["</b>", None, "duct"] * 8, ["unused", "duct", "</b>"])
    sites.uns["<i>region_colors"] = ["black", "teal", "#aa3300"]
    sites.obs["leiden"] = rng.integers(3, size=24)
    sites.obs["depth"] = np.r_[np.nan, rng.random(23)]
    return sites, write(sites, show="a")


def test_the_page_holds_the_values_and_tells_a_browser_without_webgl_so(
    window, write, projection, monkeypatch
):
    monkeypatch.setattr("cytolabe.pl._explorer.packing._BLOCK_VALUES", 10_000)
    projected = projection[0].copy()
    atlas = projection[1]
    projected.X[:, 0] = 7
    projected.X[[3, 4, 5, 6], [1, 2, 3, 4]] = [np.nan, 1e2, -1e4, 1e6]
    reader = Reader(window)
    reader.page.goto(write(projected, measured=atlas) + "?no-webgl")
    expect(reader.page.locator("#failure")).to_contain_text("WebGL 2")
    shared = projected.var_names.intersection(atlas.var_names)
    for kind, values in {"predicted": projected.X, "measured": atlas[:, shared].X}.items():
        low, high = np.nanpercentile(values, [1, 99], axis=0)
        decoded = reader.decoded(kind)
        assert (np.isnan(decoded) == np.isnan(values)).all()
        assert (np.nanmax(abs(decoded - values), axis=0) <= 0.00501 * (high - low)).all()


def test_a_gene_comes_with_its_fit_its_reliability_and_its_likes(reader, predictions):
    projected, atlas, address = predictions
    marker = projected.var.query("atlas_marker").index[0]
    other = projected.var.query("~atlas_marker").index[0]
    reader.open(address)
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


def test_a_link_restores_the_view(reader, predictions):
    projected, _, address = predictions
    genes = list(projected.var_names[[3, 90]])
    reader.open(address).search(genes[0]).search(genes[1], "Shift+Enter")
    page = reader.page
    start = reader.screenshot()
    page.click("#mirror")
    page.mouse.move(500, 340)
    page.mouse.down()
    page.mouse.move(540, 320, steps=2)
    page.mouse.up()
    page.mouse.wheel(0, -40)
    page.press("#tissue", "Shift+ArrowLeft")
    page.press("#tissue", "Enter")
    sidebar = reader.settle().texts("aside")
    link = reader.link()
    before = reader.screenshot()
    expect(page).to_have_url(link)
    assert (before != start).any(axis=2).mean() > 0.05
    assert (reader.load(link).screenshot() != before).any(axis=2).mean() < 0.001
    assert (reader.texts("aside"), reader.texts("#shown .name")) == (sidebar, genes)

    page.goto(f"{address}#gene=absent&gene={genes[1]}&camera=1_x&site=99999")
    expect(page.locator("#failure")).to_have_text("This page has no gene named absent.")
    assert reader.settle().texts("#shown .name") == [genes[1]]
    expect(page.locator("#site")).to_be_hidden()


def test_sites_have_the_colours_of_virtual_embryo(reader, section):
    sites, address = section
    reader.open(address)
    for genes in ("a", "ab", "abc"):
        picture = (reader if genes == "a" else reader.search(genes[-1], "Shift+Enter")).screenshot()
        expected = colors_in_plot(sites, list(genes), overlay=genes != "a")
        np.testing.assert_allclose(colors_on_grid(picture, zoom=1), expected, atol=5)
    assert reader.click("Remove b").texts("#shown .name") == ["a", "c"]


@pytest.mark.parametrize(("gene", "most_contrast"), [("flat", 8), ("noise", 60)])
def test_a_flat_or_noisy_gene_looks_flat(reader, section, gene, most_contrast):
    sites, address = section
    colors = colors_on_grid(reader.open(address).search(gene).screenshot(), zoom=1)
    np.testing.assert_allclose(colors, colors_in_plot(sites, gene), atol=5)
    assert np.ptp(colors[sites.obs["atlas_supported"]], axis=0).max() < most_contrast


@pytest.mark.parametrize("n_genes", [2, 3])
def test_what_overlaid_genes_share_is_bright_but_neither_white_nor_grey(reader, section, n_genes):
    sites, address = section
    reader.open(address).page.goto(address + "#" + "&".join(f"gene={name}" for name in LONG_NAMES[:n_genes]))
    reader.page.set_viewport_size({"width": 1200, "height": 300})  # for a legend of one row
    colors = colors_on_grid(reader.settle().picture())
    assert colors[-1].max() > 240
    assert colors[-1].min() < 170
    is_lit = sites.obs["atlas_supported"] & (sites[:, "ramp"].X[:, 0] > 0.6)
    assert np.ptp(colors[is_lit], axis=1).min() > 35
    assert {"both" if n_genes == 2 else "all three", "almost no cells"} <= set(reader.written()["text"])


def test_removing_a_gene_leaves_the_others_their_colours(reader, section):
    def swatches():
        colors = reader.page.locator("#shown .swatch").evaluate_all(
            "(all) => all.map((e) => e.style.background)"
        )
        return dict(zip(reader.texts("#shown .name"), colors, strict=True))

    reader.open(section[1]).search("b", "Shift+Enter").search("c", "Shift+Enter")
    before = swatches()
    reader.click("Remove a")
    assert swatches() == {"b": before["b"], "c": before["c"]}
    colors = colors_on_grid(reader.screenshot(), zoom=1)[section[0].obs["atlas_supported"]]
    assert (colors[:, 2] - colors[:, 0]).max() > 100  # c is still blue
    reader.search("ramp", "Shift+Enter")
    assert swatches() == {"ramp": before["a"], "b": before["b"], "c": before["c"]}
    reader.page.go_back()
    reader.settle()
    assert swatches() == {"b": before["b"], "c": before["c"]}


def test_columns_of_obs_have_the_colours_of_virtual_embryo(reader, section):
    sites, address = section
    reader.open(address)
    for key in ("depth", "leiden", "<i>region"):
        colors = colors_on_grid(reader.color_by(key).screenshot(), zoom=1)
        np.testing.assert_allclose(colors, colors_in_plot(sites, key), atol=3)
    assert reader.texts("#shown .key") == ["duct8 sites", "</b>8 sites", "NA8 sites"]
    assert {"<i>region", "duct", "</b>", "NA"} <= set(reader.written()["text"])
    reader.page.press("#tissue", "Enter")
    site = reader.settle().texts("#site-name")[0].split()[1]
    label = sites.obs["<i>region"].cat.add_categories("NA").fillna("NA")[site]
    assert reader.texts("#site-label") == [f"<i>region: {label}"]
    assert reader.page.locator("b, i").count() == 0
    assert reader.search("b").texts("#shown .name") == ["b"]
    reader.page.go_back()
    assert reader.settle().page.input_value("#color-by") == "<i>region"


def test_back_and_undo_return_to_what_was_shown(reader, section):
    page = reader.open(section[1]).search("b").search("c", "Shift+Enter").page
    page.press("#tissue", "+")  # moving the camera is no step
    page.click("#similar .pick >> nth=-1")
    (clicked,) = reader.settle().texts("#shown .name")
    for move, expected in [(page.go_back, ["b", "c"]), (page.go_back, ["b"]), (page.go_forward, ["b", "c"])]:
        move()
        assert reader.settle().texts("#shown .name") == expected
    assert reader.search(clicked).click("Undo").texts("#shown .name") == ["b", "c"]


def test_a_slash_starts_each_search(reader, section):
    keyboard = reader.open(section[1]).page.keyboard
    reader.page.focus("#tissue")
    for typed, gene in [("/b", "b"), ("/c", "c"), ("/absent", "c"), ("/flat", "flat")]:
        keyboard.type(typed + "\n")
        assert reader.settle().texts("#shown .name") == [gene]


def test_a_slow_and_shaky_click_picks_a_site_and_a_drag_does_not(reader, section):
    mouse = reader.open(section[1]).search("ramp").page.mouse
    x, y = reader.point_at(DARKEST)
    for shift, expected in [(2, ["Site 23"]), (-40, [])]:
        mouse.move(x, y)
        mouse.down()
        reader.page.wait_for_timeout(300)
        mouse.move(x + shift, y)
        mouse.up()
        assert reader.settle().texts("#site-name:visible") == expected
        reader.page.keyboard.press("Escape")


@pytest.mark.parametrize("size", [WINDOW, PHONE], ids=["window", "phone"])
def test_a_sites_genes_come_into_sight(reader, section, size):
    page = reader.open(section[1]).page
    page.set_viewport_size(size)
    point = reader.search("ramp").point_at(DARKEST)
    assert (
        page.locator("aside").evaluate("(aside) => { aside.scrollTop = 1e4; return aside.scrollTop; }") > 50
    )
    (page.touchscreen.tap if size == PHONE else page.mouse.click)(*point)
    for selector in ("#site-name", "#top-genes li >> nth=1", "#stage"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.95)
    if size == PHONE:
        assert reader.settle().page.is_hidden("#tooltip")


def test_long_names_are_cut_and_not_squeezed(reader, section):
    reader.open(section[1]).page.set_viewport_size(PHONE)
    reader.page.goto(section[1] + "#" + "&".join(f"gene={name}" for name in LONG_NAMES))
    written = reader.written()
    assert not written["isSqueezed"].any()
    assert (written["x"] + written["reach"] <= PHONE["width"]).all()
    assert re.fullmatch(r"A_lon\w*… \+ B_lon\w*… \+ C_lon\w*…", written["text"][0])
    assert written["text"][1] == "predicted"


def test_a_lost_context_is_explained_and_a_reload_restores_the_view(reader, section):
    page = reader.open(section[1]).search("ramp").page
    page.evaluate("tissue.getContext('webgl2').getExtension('WEBGL_lose_context').loseContext()")
    expect(page.get_by_role("alert")).to_contain_text("stopped drawing")
    with page.expect_navigation():
        page.click("#reload")
    assert reader.settle().texts("#shown .name") == ["ramp"]
    assert len(pixels(reader.screenshot(), DARKEST, zoom=1))
    expect(page.locator("#lost")).to_be_hidden()


def test_measured_is_drawn_beside_predicted_with_a_gap_and_a_scale_bar(reader, write):
    coordinates = grid(4, 12)
    high = sites_of(coordinates[:, [1]] == 1, 25 * coordinates)
    low = sites_of(coordinates[:, [1]] == 10, 25 * coordinates)
    picture = reader.open(write(high, measured=low)).screenshot()
    left, right = np.array_split(picture, 2, axis=1)
    assert place(left, DARKEST, zoom=1)[1] < -100
    assert place(right, DARKEST, zoom=1)[1] > 100

    per_unit = (place(right, DARKEST, zoom=1)[1] - place(left, DARKEST, zoom=1)[1]) / 3 / (9 * 25)
    reader.page.goto(reader.page.url.partition("#")[0] + "#camera=0_0_3_0_0_0_0")
    picture = reader.screenshot()
    is_blank = (picture[CAPTION // 3 : -LEGEND // 3] == 255).all(axis=(0, 2))
    middle = len(is_blank) // 2
    assert is_blank[middle - 10 : middle + 10].all()
    assert not is_blank[[middle - 15, middle + 15]].any()
    bar = reader.written().query("text.str.endswith('units')").iloc[0]
    row = picture[int(bar["y"]) - 11, int(bar["x"]) - 36 : int(bar["x"]) + 36]
    assert (row.max(axis=1) < 128).sum() == pytest.approx(8 * per_unit * float(bar["text"].split()[0]), abs=2)


def test_shares_are_drawn_as_pies_and_as_they_are(reader, write):
    shares = np.zeros((3, 12))
    shares[0, :2] = [0.75, 0.25]
    shares[1, 1:] = 1 / 11
    shares[2] = np.nan
    sites = sites_of(shares, [[0, 0], [1, 0], [0, 1]], ["<b>", *"bcdefghijkl"])
    sites.var["n_reference_cells"] = 10
    sites.var["color"] = ["#ff0000", "#0000ff", *["#00ff00"] * 10]
    picture = reader.open(write(sites)).screenshot()
    red, blue, green = (len(pixels(picture, color, zoom=1)) for color in 255 * np.eye(3)[[0, 2, 1]])
    areas = 2 * np.array([red, blue, green]) / (red + blue + green)
    np.testing.assert_allclose(areas, [0.75, 0.25 + 1 / 11, 10 / 11], atol=0.02)
    assert {"Composition", "<b>", "no counts"} <= set(reader.written()["text"])
    reader.page.mouse.click(*reader.point_at((255, 0, 0)))
    assert reader.settle().texts("#top-genes li")[:2] == ["<b>75%+", "b25%+"]
    reader.page.click("#shown .key >> nth=0")
    assert reader.settle().texts("#shown .name") == ["<b>"]
    expect(reader.page.locator("#search")).not_to_be_focused()  # or a phone's keyboard would come up
    np.testing.assert_allclose(reader.decoded("predicted"), shares, atol=0.004)


def test_views_mirror_and_keys_turn_the_embryo_and_its_ring(reader, write):
    coordinates = grid(11, 3, 5)
    coordinates = coordinates[abs(coordinates[:, 0] - 5) <= 5 - coordinates[:, 1]]  # longest at y = 0
    corner = (coordinates == [2, 2, 4]).all(axis=1)  # anterior, outside, dorsal
    reader.open(write(sites_of(corner[:, None], coordinates)))
    assert not len(pixels(reader.click("Posterior").screenshot(), DARKEST, zoom=1))
    for view in ("Dorsal", "Anterior", "Lateral"):
        assert list(np.sign(place(reader.click(view).screenshot(), DARKEST, zoom=1))) == [-1, 1]
    compass = reader.written().query("text in ['A', 'P', 'D', 'V']")
    assert len(compass) == 4
    assert (compass["y"] - 5 > reader.page.locator("#stage").bounding_box()["height"] - LEGEND / 3).all()
    for _ in range(6):
        reader.page.press("#tissue", "ArrowDown")  # the top turns toward the reader
    assert list(np.sign(place(reader.screenshot(), DARKEST, zoom=1))) == [-1, -1]
    reader.page.click("#mirror")
    picture = reader.picture()
    rows = pixels(picture, DARKEST)[:, 0] - (len(picture) + CAPTION - LEGEND) / 2
    assert rows.min() == pytest.approx(-rows.max(), abs=12)
    assert not len(pixels(reader.click("Ventral").screenshot(), DARKEST, zoom=1))
    reader.page.press("#tissue", "Enter")
    x, _, z = coordinates[int(reader.settle().texts("#site-name")[0].split()[1])]
    assert (x, z) == (5, 0)
    for view, is_seen in [("Ventral", True), ("Dorsal", False)]:
        assert reader.click(view).page.evaluate("rings") == is_seen
        assert reader.page.is_visible("#site-behind") != is_seen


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
    x, y = place(reader.screenshot(), DARKEST, zoom=1)
    assert x > 400
    assert y < 0  # a section's last row is its lowest, as in an image
    reader.page.click("#mirror")
    centre = 60 if kind == "line" else 0  # of the panel, which a line's axis moves to the right
    assert place(reader.screenshot(), DARKEST, zoom=1) == pytest.approx((2 * centre - x, y), abs=5)
    reader.page.mouse.click(*reader.point_at(DARKEST))
    expect(reader.page.locator("#site-name")).to_have_text(f"Site {sites.obs_names[-1]}")
    assert reader.settle().texts("#top-genes .name") == ["spot", "high", "flat"]
    reader.page.select_option("#ranking", "highest")
    assert reader.settle().texts("#top-genes .name") == ["high", "spot", "flat"]
    np.testing.assert_allclose(np.array(reader.texts("#top-genes .score"), float), [9.25, 2, 0.5], atol=0.01)


def test_a_line_has_axes_that_its_curve_is_true_to(reader, write):
    values = np.linspace(3.8, 2.4, 5)
    reader.open(write(sites_of(values[:, None], 100 + 10 * grid(5), ["falling"])))
    hue = reader.page.locator(".swatch").evaluate(
        "(swatch) => swatch.style.background.match(/\\d+/g).map(Number)"
    )
    ticks = reader.written().query("text.str.fullmatch(r'\\d+')").astype({"text": float})
    up = ticks.query("text < 100")
    along = ticks.query("text >= 100")
    assert up["text"].min() == 0
    rows, columns = pixels(reader.screenshot()[: int(up["y"].max()) + LEGEND // 3], hue, zoom=1).T
    for value, x in zip(
        values, np.polyval(np.polyfit(along["text"], along["x"], 1), 100 + 10 * np.arange(5)), strict=True
    ):
        y = rows[abs(columns - x) < 2].mean()
        assert np.polyval(np.polyfit(up["y"], up["text"], 1), y) == pytest.approx(value, abs=0.06)


def test_names_stay_text(reader, write):
    title = "</title><i>&amp; $style"
    values = np.random.default_rng(0).random((24, len(ODD_NAMES) + 1))
    values[9] = 2
    sites = sites_of(values, grid(6, 4))
    sites.obs_names = "<u>" + sites.obs_names
    sites.var["symbol"] = [*ODD_NAMES, "nan"]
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
    link = reader.link()
    reader.search("D").page.goto(link)
    assert reader.settle().texts("#shown .name") == ["</script>", "a&b#c,d", "$x 5%+é"]
    assert reader.download().suggested_filename.endswith("+a&b#c,d+$x 5%+é.png")
    assert "</script> + a&b#c,d + $x 5%+é" in set(reader.written()["text"])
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
    assert reader.search("nan").click("Undo").texts("#shown .name") == ["beta'COP"]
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
