"""Run the named notebooks, or all of them, and store each with its outputs and small figures."""

import base64
import io
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image

LOW_RESOLUTION = "--InlineBackend.rc={'figure.dpi': 72}"
JPEG_QUALITY = 55  # keeps the largest notebook under 250 kB


def encode(picture: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    picture.save(file, kind, optimize=True, quality=JPEG_QUALITY)
    return base64.b64encode(file.getvalue()).decode()


def shrink(png: str) -> tuple[str, str]:
    """The type and content of the smaller of a JPEG, which suits tissues, and a PNG in 256 colours."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    few_colours = picture.quantize(method=Image.Quantize.FASTOCTREE)
    versions = {"image/png": encode(few_colours, "png"), "image/jpeg": encode(picture, "jpeg")}
    return min(versions.items(), key=lambda version: len(version[1]))


def store(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, record_timing=False, coalesce_streams=True, extra_arguments=[LOW_RESOLUTION]
    )
    with tempfile.TemporaryDirectory() as folder:
        client.execute(cwd=folder)
    notebook.metadata.language_info = {"name": "python"}  # without the version of whoever ran it
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                kind, content = shrink(output.data.pop("image/png"))
                output.data[kind] = content
            if output.get("name") == "stderr":
                print(f"{path.name} now shows a warning:\n{output.text}", file=sys.stderr)
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for name in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
        store(Path(name))
