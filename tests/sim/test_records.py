"""Python, numpy and compiled code agree on where a record's fields are."""

import gc
import weakref
from importlib import import_module

from gemmini_sim._native import (
    Record,
    Span,
    alias,
    attach,
    attach_zeros,
    clone,
    dtype_of,
    fields_of,
    items_of,
    new,
    offset_of,
    size_of,
)
from gemmini_sim._native.prebuild import entry_points


class Inner(Record):
    numbers: Span[int]


class Outer(Record):
    flag: bool
    inner: Inner
    other: Span[Inner]


def test_ctypes_and_numpy_lay_out_every_record_alike():
    for module, _ in entry_points():
        import_module(module)
    layouts = Record.__subclasses__()
    for layout in layouts:
        layouts += layout.__subclasses__()
        dtype = dtype_of(layout)
        assert size_of(layout) == dtype.itemsize, layout
        for name in fields_of(layout):
            assert offset_of(layout, name) == dtype.fields[name][1], (layout, name)
    assert len(layouts) > 80


def test_a_record_or_its_copy_keeps_what_is_attached_and_no_longer():
    outer, other = new(Outer), new(Inner)
    attach_zeros(outer.inner.numbers, 3)[2] = 7
    attach(outer.other, other)
    is_kept, copy, same = weakref.ref(other), clone(outer), alias(outer)
    outer.flag = True
    del outer, other
    gc.collect()
    assert (list(items_of(copy.inner.numbers)), copy.flag, same.flag) == ([0, 0, 7], False, True)
    assert is_kept() is not None
    del copy
    assert is_kept() is None
