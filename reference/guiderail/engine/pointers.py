"""The type under which compiled kernels pass one another their arrays. Only `jit` imports this, with numba.

numba passes an array as seven words and tests every index for being negative. A bare pointer takes one word and
needs no test, which makes the kernels about twice as fast.
"""

from __future__ import annotations

from typing import Any

import numba
from numba.core.typeconv.castgraph import Conversion
from numba.extending import intrinsic, lower_cast, models, register_model


class Pointer(numba.types.CPointer):
    """A pointer that a kernel accepts a contiguous array for."""

    def __init__(self) -> None:
        super().__init__(numba.int32)  # type: ignore[no-untyped-call]

    def can_convert_from(self, context: object, other: object) -> Any:
        """Tell numba which types may be passed."""
        return Conversion.safe if other == numba.int32[::1] else None


register_model(Pointer)(models.PointerModel)


@lower_cast(numba.types.Array, Pointer)  # type: ignore[no-untyped-call]
def _start_of(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return context.make_array(source)(context, builder, value).data


@intrinsic
def fence(typing_context: Any) -> Any:
    """Stand in for `cuts.fence`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.fence("release")
        return context.get_constant(numba.int64, 0)

    return numba.int64(), generate
