"""oneDNN's tags and XLA's layouts, as `layout` arguments."""

from functools import lru_cache
from typing import Literal, NewType

from ._abi import Choices, c, text

# A type checker knows the common tags. `LayoutTag("...")` marks any other string as one.
LayoutTag = NewType("LayoutTag", str)
AnyTag = LayoutTag | Literal[
    "nchw", "nhwc", "nChw8c", "nChw16c", "hwio", "ohwi", "OIhw8i8o", "OIhw16i16o", "OIhw8i16o2i", "OIhw4i16o4i",
    "Goihw8g", "Goihw16g", "gOIhw8i8o", "gOIhw16i16o", "gOIhw8i16o2i", "gOIhw4i16o4i", "aBCde8c8b",
    "{0,1}", "{1,0}", "{1,0:T(8,128)}", "{1,0:T(8,128)(2,1)}", "{1,0:T(8,128)(4,1)}",
]  # fmt: skip


def tag_of(layout: object, names: Choices) -> bytes | None:
    """The `layout_tag` field for a string that is none of `names`."""
    return _checked(layout, names) if isinstance(layout, str) and layout.lower() not in names else None


@lru_cache
def _checked(tag: str, names: Choices) -> bytes:
    encoded = text(tag, "layout") or b""
    if len(encoded) >= c.MAX_TAG_SIZE:
        raise ValueError(f"layout has {len(encoded)} bytes; the limit is {c.MAX_TAG_SIZE - 1}")
    # A plain word is more often a misspelt name than a tag.
    if all(character.islower() or character == "_" for character in tag):
        try:
            c.desc_parse_layout(c.desc_t(dtype=c.dtype_t(c.CODE_UINT, 8, 1), rank=min(len(tag), c.MAX_RANK)), encoded)
        except ValueError as error:
            raise ValueError(f"{error}. It must be a tag, or one of {', '.join(names)}") from None
    return encoded
