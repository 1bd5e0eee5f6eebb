"""Tool calls in a model's own syntax. Nothing here imports vLLM.

A `syntax` is data, which `learning` finds in a chat template or a structural tag. From that one description `grammar`
makes the mask and `reader` makes the parser, so whatever the mask lets through can be read.
"""
