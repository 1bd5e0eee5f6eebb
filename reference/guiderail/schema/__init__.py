"""JSON Schema, compiled in three steps.

`reader` turns a document into a formula. `algebra` turns a formula into a union of `shapes` for each JSON type.
`writer` turns shapes into an expression of the texts that spell their values, with the keys that `keys` settles on.
"""
