"""The flags, parsers and backends that a release of vLLM takes, as far as they concern this stack."""

import re
from collections.abc import Iterator, Mapping

from ..catalogue.messages import OUR_FLAGS, Option

_QUOTED = re.compile(r"""["']([\w.-]+)["']""")
_DECORATOR = re.compile(r"(?m)^@(Tool|Reasoning)ParserManager\.register_module\(([^)]*)\)")
_TABLE = re.compile(r"(?ms)^_(TOOL|REASONING)_PARSERS_TO_REGISTER\b[^\n]*\{$(.*?)^\}")
_TABLE_KEY = re.compile(r'(?m)^    "([\w.-]+)":')
_CHOICES = re.compile(r"""["']--tool-call-parser["'],[^)]*?choices=\[([^\]]*)\]""")
_BACKENDS = re.compile(
    r"(?:valid_guided_backends|(?:GuidedDecoding|StructuredOutputs)Backend\w*) = (?:Literal)?\[([^\]]*)\]"
)
_FLAG = re.compile(r"""\(\s*(?:["']-\w+["'],\s*)?["']--([\w-]+)["'],""")
_FRONTEND = re.compile(r"(?ms)^class (?:Base)?FrontendArgs\b.*?(?=^[@cd]|\Z)")
_FIELD = re.compile(r"(?m)^    (\w+): \S")


def _in_file(path: str, source: str) -> Iterator[tuple[Option, list[str]]]:
    for kind, arguments in _DECORATOR.findall(source):
        yield Option(f"{kind.lower()}_parser"), _QUOTED.findall(arguments)
    for kind, table in _TABLE.findall(source):
        yield Option(f"{kind.lower()}_parser"), _TABLE_KEY.findall(table)
    if path.startswith("vllm/config"):
        yield Option.BACKEND, _QUOTED.findall(" ".join(_BACKENDS.findall(source)))
    if path.endswith(("/cli_args.py", "/arg_utils.py")):
        yield Option.TOOL_PARSER, _QUOTED.findall(" ".join(_CHOICES.findall(source)))
        fields = [name.replace("_", "-") for body in _FRONTEND.findall(source) for name in _FIELD.findall(body)]
        yield Option.FLAG, list(filter(OUR_FLAGS.search, (*_FLAG.findall(source), *fields)))


def options_in(files: Mapping[str, str]) -> set[tuple[Option, str]]:
    """Each name that one release's files give a meaning on its command line."""
    return {(kind, name) for file in files.items() for kind, names in _in_file(*file) for name in names}
