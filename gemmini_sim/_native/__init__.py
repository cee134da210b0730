"""The toolkit for compiled code.

State is a `Record`. Code is small `@compiled` functions over records, reached through a few
`@entry` points. numba translates an entry point and everything that it calls into one object file,
which is cached, so a warm start does not import numba at all.

In compiled code every integer is a signed 64-bit one. `rs1`, `rs2` and DRAM addresses are bit
patterns in that type, because numba turns a mix of signed and unsigned into a float.
An index must not be negative.
"""

from gemmini_sim._native.functions import compiled, entry, inlined, intrinsic, on_compile, outlined
from gemmini_sim._native.primitives import (
    allocate,
    call,
    copy,
    count_ones,
    emitted_by,
    float_from_bits,
    items,
    leading_zeros,
    local_copy,
    location,
    release,
    trailing_zeros,
)
from gemmini_sim._native.records import (
    Items,
    Link,
    Record,
    Span,
    address_of,
    attach,
    attach_zeros,
    clone,
    dtype_of,
    i8,
    i32,
    link,
    new,
    u8,
    view,
)

__all__ = [
    "Items",
    "Link",
    "Record",
    "Span",
    "address_of",
    "allocate",
    "attach",
    "attach_zeros",
    "call",
    "clone",
    "compiled",
    "copy",
    "count_ones",
    "dtype_of",
    "emitted_by",
    "entry",
    "float_from_bits",
    "i8",
    "i32",
    "inlined",
    "intrinsic",
    "items",
    "leading_zeros",
    "link",
    "local_copy",
    "location",
    "new",
    "on_compile",
    "outlined",
    "release",
    "trailing_zeros",
    "u8",
    "view",
]
