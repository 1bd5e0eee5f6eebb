"""For vLLM's --tool-parser-plugin: a parser that mangles some values, and a rollback that falls short."""

from vllm.tool_parsers import ToolParserManager
from vllm.v1.structured_output.backend_xgrammar import XgrammarGrammar

Hermes = ToolParserManager.get_tool_parser("hermes")
rollback = XgrammarGrammar.rollback


class Mangling(Hermes):
    def extract_tool_calls(self, model_output, request):
        return super().extract_tool_calls(model_output.replace('"007"', '"7"'), request)


ToolParserManager.register_module("mangling", module=Mangling)
XgrammarGrammar.rollback = lambda grammar, count: rollback(grammar, count - 1)
