"""Runs beside vLLM: walks each parser's own tag at random, and compares guiderail's masks with xgrammar's.

The schema leaves no spelling to choose, so the masks may differ only in how much white space they allow.
"""

import json
from random import Random

import numpy as np
import xgrammar
from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.tool_parsers import ToolParserManager, structural_tag_registry

import guiderail

PROPERTIES = {"unit": {"type": "string", "enum": ["kelvin", "celsius"]}, "exact": {"type": "boolean"}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["unit"], "additionalProperties": False}
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA, "strict": True}} for name in "fg"]
TOKENS = [bytes([byte]) for byte in range(256)]
STOP, BLANKS = 256, set(b" \t\r\n")


def listed(mask):
    return set(np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")[: STOP + 1]).tolist())


def walk(guide, compiled, random):
    """Yields the text so far and both masks."""
    ours, theirs, text = guide.matcher(), xgrammar.GrammarMatcher(compiled), b""
    own_mask, their_mask = guide.vocabulary.new_mask(), xgrammar.allocate_token_bitmask(1, STOP + 1)
    while len(text) < 400:
        ours.fill_mask(own_mask)
        theirs.fill_next_token_bitmask(their_mask)
        pair = listed(own_mask), listed(their_mask.numpy()[0])
        if min(map(len, pair)) > 90:  # free text, where guiderail alone keeps to UTF-8
            return
        yield text, *pair
        token = random.choice(sorted(pair[0] & pair[1] - BLANKS or pair[0] & pair[1] or {STOP}))
        if token == STOP:
            return
        assert ours.advance(token) and theirs.accept_token(token)
        text += TOKENS[token]


request = ChatCompletionRequest(messages=[], tools=TOOLS, tool_choice="required")
compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([*TOKENS, b"<stop>"], stop_token_ids=[STOP]))
vocabulary = guiderail.Vocabulary([*TOKENS, None], [STOP])
RESULT = {"compared": {}, "only ours": [], "only theirs": []}
families = {
    ToolParserManager.get_tool_parser(name).structural_tag_model for name in ToolParserManager.list_registered()
}
for family in sorted(filter(None, families)):
    tag = json.dumps(
        structural_tag_registry.get_model_structural_tag(family, request.tools, "required", False).model_dump()
    )
    if '"type": "token"' in tag:  # it names a token that only its own model has
        continue
    pair = guiderail.structural_tag(tag, vocabulary, key_order="schema"), compiler.compile_structural_tag(tag)
    steps = [step for seed in range(10) for step in walk(*pair, Random(seed))]
    RESULT["compared"].update({family: len(steps)} if steps else {})
    for side, (wide, narrow) in (("only ours", (1, 2)), ("only theirs", (2, 1))):
        extra = [(step[0][-60:], step[wide] - step[narrow] - BLANKS) for step in steps]
        RESULT[side] += [repr((family, text, sorted(more)[:9])) for text, more in extra if more][:2]
