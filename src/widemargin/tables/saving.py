"""A table's preparation as the plain data of a model file."""

from typing import Any

import numpy as np

from widemargin.formats.fields import fields_of, require, require_floats, require_positions
from widemargin.tables.cells import Missing
from widemargin.tables.columns import Layout
from widemargin.tables.kinds import CATEGORIES, NUMBERS
from widemargin.tables.notation import Habits
from widemargin.tables.preparation import (
    CategoryColumn,
    NumberColumn,
    Preparation,
    SparsePreparation,
)

_NUMBER = "name", "empty_share", "fill", "centre", "scale", "low", "high"
_CATEGORY = "name", "empty_share", "categories"
_SPARSE = "centres", "scales", "lows", "highs"


def pack_preparation(it: Preparation | SparsePreparation) -> dict[str, Any]:
    if isinstance(it, SparsePreparation):
        arrays = {name: getattr(it, f"{name}_") for name in ("columns", *_SPARSE)}
        return {"kind": "sparse", **fields_of(it, ("first_index", "scale")), **arrays}
    return {
        "kind": "columns",
        "layout": fields_of(it.layout, ("names", "target", "has_header")),
        "missing": list(it.missing.texts),
        "missing_among_numbers": list(it.missing.among_numbers),
        "notation": fields_of(it.habits, ("marks", "units", "delimiter")),
        "scale": it.scale,
        "numbers": [fields_of(column, _NUMBER) for column in it.numbers_],
        "categories": [fields_of(column, _CATEGORY) for column in it.categories_],
    }


def unpack_preparation(data: dict[str, Any]) -> Preparation | SparsePreparation:
    if data["kind"] == "sparse":
        sparse = SparsePreparation(int(data["first_index"]), bool(data["scale"]))
        sparse.columns_ = columns = data["columns"]
        require_positions(columns, len(columns), 2**63 - 1, "columns")
        require((np.diff(columns) > 0).all(), "the columns are out of order")
        for name in _SPARSE:
            require_floats(data[name], columns.shape, name)
            setattr(sparse, f"{name}_", data[name])
        require((sparse.scales_ > 0).all(), "a scale is not positive")
        return sparse
    numbers = [
        NumberColumn(str(it["name"]), **{key: float(it[key]) for key in _NUMBER[1:]})
        for it in data["numbers"]
    ]
    categories = [
        CategoryColumn(str(it["name"]), float(it["empty_share"]), tuple(map(str, it["categories"])))
        for it in data["categories"]
    ]
    require(all(it.scale > 0 for it in numbers), "a scale is not positive")
    kinds = {it.name: NUMBERS for it in numbers} | {it.name: CATEGORIES for it in categories}
    names, target, has_header = (data["layout"][key] for key in ("names", "target", "has_header"))
    layout = Layout(tuple(map(str, names)), str(target), bool(has_header))
    missing = Missing(*(tuple(map(str, data[it])) for it in ("missing", "missing_among_numbers")))
    marks, units = (
        {str(name): str(text) for name, text in data["notation"][key].items()}
        for key in ("marks", "units")
    )
    require(set(marks.values()) <= {".", ","}, "a decimal mark is unknown")
    habits = Habits(marks, units, data["notation"]["delimiter"])
    dense = Preparation(kinds, layout, missing, bool(data["scale"]), habits)
    dense.numbers_, dense.categories_ = numbers, categories
    return dense
