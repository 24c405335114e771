"""The tags of oneDNN, TVM, cuDNN and benchdnn, and XLA's layouts, as `layout` arguments."""

from typing import Literal, NewType

LayoutTag = NewType("LayoutTag", str)
LayoutTag.__doc__ = """Marks a string as a layout's tag for a type checker, which knows only the common ones."""
AnyTag = LayoutTag | Literal[
    "nchw", "nhwc", "nChw8c", "nChw16c", "hwio", "ohwi", "OIhw8i8o", "OIhw16i16o", "OIhw8i16o2i", "OIhw4i16o4i",
    "Goihw8g", "Goihw16g", "gOIhw8i8o", "gOIhw16i16o", "gOIhw8i16o2i", "gOIhw4i16o4i", "aBCde8c8b",
    "NCHW", "NHWC", "NCHW4c", "NCHW8c", "NCHW16c", "OIHW", "OHWI", "HWIO", "HWOI", "OIHW8i8o", "OIHW16i16o", "OIHW8o",
    "OIHW16o", "OIHW1i8o", "OIHW1i16o", "KCRS", "KRSC", "KTRSC", "abx", "axb", "aBx8b", "aBx16b",
    "{0,1}", "{1,0}", "{1,0:T(8,128)}", "{1,0:T(8,128)(2,1)}", "{1,0:T(8,128)(4,1)}",
]  # fmt: skip
