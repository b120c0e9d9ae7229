"""The look of the mapping's scores, shared by the plots that show them."""

from typing import Any

SCORE_STYLES: dict[str, dict[str, Any]] = {
    "in_sample_r": {"color": "#e8a33d", "label": "mapped on (not evidence)"},
    "held_out_r": {"color": "#4b3a96", "label": "held out"},
    "shuffled_r": {"color": "#9a9a9a", "label": "held out, shuffled cells"},
}
