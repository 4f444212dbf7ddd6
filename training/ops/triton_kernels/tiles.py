"""How a kernel that takes whole rows cuts its work."""

import triton

_VALUES_A_TILE = 2048
_VALUES_A_WARP = 512  # 16 a thread, so that its loads are wide and its values stay in registers


def tile_of(width: int) -> dict[str, int]:
    """The options of a launch: a tile has ROWS x COLUMNS values, both powers of two."""
    columns = triton.next_power_of_2(width)
    rows = max(1, _VALUES_A_TILE // columns)
    return {"ROWS": rows, "COLUMNS": columns, "num_warps": rows * columns // _VALUES_A_WARP}
