"""What a record of format 1 did not say of itself: its kind, and all of its slots."""

from collections.abc import Mapping
from typing import Any


def kind_and_slots(record: Mapping[str, Any], key: str, tables: Mapping[str, Any]) -> dict[str, Any]:
    """The `kind` and `slots` of a record, from its fields and from the names in the object's `tables`."""
    if "sensors" in record:
        slots = {"obs": [f"{key}_fit_id", *record["slots"]["obs"]], "obsm": list(record["slots"]["obsm"])}
        return {"kind": "fusion", "slots": slots}

    columns = ["fit_id", "site", "spread", "entropy", "match", "empty", "total_counts", "assigned_site"]
    columns += ["library"] if "library_key" in record["params"] else []
    columns += ["mass"] if record["relax_cells"] else []
    suffixes = {"obs": columns, "obsm": ["factors", "plan"], "var": ["score", "pval", "qval"]}
    transferred = tuple(f"{key}_{word}_" for word in ("label", "confidence", "probabilities"))
    slots = {}
    for place, table in tables.items():
        own = {f"{key}_{suffix}" for suffix in suffixes.get(place.partition(".")[0], ())}
        slots[place] = [name for name in table if name in own or str(name).startswith(transferred)]
    slots["obsm"].append(f"X_{key}")
    return {"kind": "reconstruction" if "starts" in record else "map", "slots": slots}
