"""Sphinx settings. Neither the build nor the built pages need a network."""

from importlib.metadata import metadata

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

_package = metadata("cytolabe")
project, author, release = _package["Name"], _package["Author"], _package["Version"]
copyright = author

extensions = ["myst_nb", "sphinx.ext.autosummary", "sphinx.ext.napoleon", "sphinx.ext.viewcode"]
exclude_patterns = ["**/.ipynb_checkpoints"]
templates_path = ["_templates"]

autosummary_imported_members = True
autodoc_typehints = "none"
default_role = "literal"
napoleon_use_ivar = True
napoleon_use_param = False  # so that `adata, atlas` share one entry
napoleon_custom_sections = ["Returns"]  # prose and slots, which Napoleon would take for types

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_show_tb = True
nb_execution_timeout = 600
nb_output_stderr = "remove"

html_theme = "sphinx_book_theme"
html_title = project
html_theme_options = {"navbar_persistent": []}  # the sidebar has the search already
html_static_path = ["_static"]
html_css_files = ["math.css"]
html_math_renderer = "mathml"


def _write_math(writer, node):
    writer.body.append(tex2mathml(node.astext().strip(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    """Write equations as MathML, which browsers draw without fetching a script."""
    app.add_html_math_renderer("mathml", (_write_math, None), (_write_math, None))
