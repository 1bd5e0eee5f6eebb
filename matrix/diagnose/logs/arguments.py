"""How a server was started, from its arguments line, its engine's banner, or a command that someone pasted."""

import re
from collections.abc import Iterator

OFF = "off"
ON = "on"

_NAMES = {
    "speculation": "speculative[_-](?:config|model)",
    "reasoning_parser": "reasoning[_-](?:parser|backend)",
    "parser_plugin": "(?:tool|reasoning)[_-]parser[_-]plugin",
    "enforce_eager": "enforce[_-]eager",
    "async_scheduling": "async[_-]scheduling",
    "chunked_prefill": "(?:enable[_-]chunked[_-]prefill|chunked_prefill_enabled)",
    "prefix_caching": "enable[_-]prefix[_-]caching",
    "fixed_whitespace": "disable[_-]any[_-]whitespace",
    "gpu_memory_utilization": "gpu[_-]memory[_-]utilization",
    "max_model_len": "max[_-](?:model|seq)[_-]len",
    "max_num_seqs": "max[_-]num[_-]seqs",
    "min_tokens": "min_tokens",
    "ignore_eos": "ignore_eos",
}
_OFF_UNLESS_GIVEN = ("speculation", "reasoning_parser", "parser_plugin")
_OF_A_REQUEST = ("min_tokens", "ignore_eos")
"""One request that has these off says nothing of the others."""
_UNSET_IS_ON = ("async_scheduling", "chunked_prefill", "prefix_caching")
"""For these, None leaves the choice to vLLM."""
_SWITCHES = (*_UNSET_IS_ON, "enforce_eager", "fixed_whitespace", "ignore_eos")
_ARGUMENT = re.compile(
    rf"(?<![\w-])(?P<dashes>--(?:no-)?)?(?:{'|'.join(f'(?P<{name}>{spelt})' for name, spelt in _NAMES.items())})"
    r"""(?![\w-])(?:(?P<joint>\\?["']?[=:] ?| +)\\?["']?(?P<value>[\w./][\w./-]*|\{|(?<=["'])))?"""
)
_METHOD = re.compile(r"""[^{}()]{0,20}[({]?[^{}()]{0,400}?\bmethod\\?["']?[=:] ?\\?["'](\w+)""")
_WHOLE_LIST = re.compile(r"non-default args: \{(?!.*(?:\.\.\.|…)).*\}$")
_STATEMENTS = {
    "Asynchronous scheduling is enabled": ("async_scheduling", ON),
    "Asynchronous scheduling is disabled": ("async_scheduling", OFF),
    "Using V2 Model Runner": ("model_runner", "V2"),
}
_WORTH_READING = re.compile(r"args|onfig|--|chedul|Runner|min_tokens|ignore_eos")
_LOGGED = re.compile(r"args: |with config: ")


def _value(name: str, match: re.Match[str]) -> str | None:
    value = match["value"]
    if match["dashes"] == "--no-":
        return OFF
    if not match["dashes"] and (value is None or not match["joint"].strip()):
        return None  # the word alone, in a sentence
    if value == "None" and name in _UNSET_IS_ON:
        return None
    if value in ("None", "null", "False", "false", "0", ""):
        return None if name in _OF_A_REQUEST else OFF
    if name == "speculation":
        method = _METHOD.match(match.string, match.end("joint") if match["joint"] else match.end())
        return method[1] if method else ON
    return ON if value in (None, "True", "true") or name in _SWITCHES else value


def read(line: str) -> Iterator[tuple[str, str, bool]]:
    """Each setting that a line gives, its value, and whether the server itself said so."""
    if not _WORTH_READING.search(line):
        return
    yield from ((*setting, True) for words, setting in _STATEMENTS.items() if words in line)
    logged = _LOGGED.search(line) is not None
    if not logged and re.search(r"Error|[Pp]lease |requires |without ", line):
        return  # a message that names a flag does not show that it was given
    given = set()
    for match in _ARGUMENT.finditer(line):
        name = next(name for name in _NAMES if match[name])
        given.add(name)
        if value := _value(name, match):
            yield name, value, logged
    if _WHOLE_LIST.search(line):
        yield from ((name, OFF, True) for name in _OFF_UNLESS_GIVEN if name not in given)
