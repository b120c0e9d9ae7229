"""The explorer's size, error and speed: `python -m benchmarks.explorer`. It needs `chromium` on the PATH."""

import base64
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anndata as ad
import numpy as np
from playwright.sync_api import Browser, Page, sync_playwright

import cytolabe as cyl

from .mapping.data import load, xenium
from .measure import best_time, command_line, show

TISSUES = {
    "fly": lambda folder: load(folder, "fly"),
    "xenium": lambda folder: xenium(folder, np.s_[0::12], np.s_[1::4]),
}
# Milliseconds from now, or from the start of loading, until an element is no longer busy.
UNTIL_READY = """
window.untilReady = (id, start = performance.now()) => new Promise((resolve) => {
    const isReady = () => document.getElementById(id)?.ariaBusy === "false";
    const check = () => isReady() && resolve(performance.now() - start);
    new MutationObserver(check).observe(document, { subtree: true, attributeFilter: ["aria-busy"] });
});
window.opened = untilReady("stage", 0);
"""
SWITCH = """async (gene) => {
    const { update } = await import("explorer/state.js");
    const times = Promise.all([untilReady("stage"), untilReady("similar")]);
    update({ genes: [gene] });
    return times;
}"""
DECODE = """async (genes) => {
    const { predicted } = await import("explorer/data.js");
    const rows = await Promise.all(genes.map(async (gene) => new Float32Array(await predicted.gene(gene))));
    const reader = new FileReader();
    await new Promise((resolve) => Object.assign(reader, { onload: resolve }).readAsDataURL(new Blob(rows)));
    return reader.result.split(",")[1];
}"""


def errors(page: Page, projected: ad.AnnData) -> dict[str, float]:
    """Of every value as the page decodes it, in % of its gene's range from the 1st to the 99th percentile."""
    batches = np.array_split(np.arange(projected.n_vars), 16)
    decoded = b"".join(base64.b64decode(page.evaluate(DECODE, genes.tolist())) for genes in batches)
    low, high = np.percentile(projected.X[projected.obs["atlas_supported"].to_numpy()], [1, 99], axis=0)
    error = abs(np.frombuffer(decoded, "<f4").reshape(projected.n_vars, -1).T - projected.X)
    error = 100 * error[:, high > low] / (high - low)[high > low]
    return {"largest error %": error.max(), "rms error %": np.sqrt((error**2).mean(dtype=float))}


def measure(browser: Browser, projected: ad.AnnData, atlas: ad.AnnData, path: Path) -> dict[str, Any]:
    seconds, _ = best_time(lambda: cyl.io.write_explorer(projected, path, measured=atlas))
    with browser.new_page(viewport={"width": 1280, "height": 760}) as page:
        page.add_init_script(UNTIL_READY)
        page.goto(path.as_uri())
        opened = page.evaluate("opened")
        genes = np.random.default_rng(0).choice(projected.n_vars, 15, replace=False).tolist()
        switch, similar = np.median([page.evaluate(SWITCH, gene) for gene in genes], axis=0)
        return {
            "sites x genes": f"{projected.n_obs:,} x {projected.n_vars:,}",
            "MB": path.stat().st_size / 1e6,
            **errors(page, projected),
            "write s": seconds,
            "open s": opened / 1000,
            "switch ms": switch,
            "similar ms": similar,
        }


def main() -> None:
    arguments = command_line(TISSUES, __doc__).parse_args()
    rows = []
    with sync_playwright() as playwright, TemporaryDirectory() as scratch:
        chromium = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=chromium, args=["--enable-unsafe-swiftshader"])
        for name in arguments.parts:
            adata, atlas = TISSUES[name](arguments.data)
            cyl.tl.map_to_atlas(adata, atlas)
            for smooth in ("auto", 0):
                projected = cyl.tl.project_genes(adata, atlas, smooth=smooth)
                figures = measure(browser, projected, atlas, Path(scratch) / "page.html")
                rows.append({"tissue": name, "smooth": smooth, **figures})
    show("The explorer, with the measured genes; medians of 15 switches of gene", rows)


if __name__ == "__main__":
    main()
