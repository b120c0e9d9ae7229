"""The parts of `write_explorer`; `static/` holds the page's own source."""
