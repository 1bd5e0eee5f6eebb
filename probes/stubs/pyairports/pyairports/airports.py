"""outlines builds its airport-code type from this list. Guided decoding never uses that type."""

AIRPORT_LIST: "list[tuple[str, ...]]" = []
