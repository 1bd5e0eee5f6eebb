"""JSON data from the ways in which programs print it and shells quote it. Nothing here is ever run."""

import ast
import json
import math
import re
import shlex
import warnings
from typing import Any

MAX_LITERAL = 1 << 20
"""Characters of one Python literal, whose syntax tree takes a hundred times its size."""

SHELL_WORD = re.compile(r"""(?:\$'(?:[^'\\]++|\\.)*+'|'[^']*+'|"(?:[^"\\]++|\\.)*+"|\\.|[^\s'"\\;|&)`])++""", re.S)
_DECODER = json.JSONDecoder(strict=False)
_NAMES = {"true": True, "false": False, "null": None, "inf": math.inf, "nan": math.nan, "NOT_GIVEN": None}


def _data(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=bytes(value)):
            return value.decode()
        case ast.Constant(value=None | str() | int() | float() as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.Name(id=name) if name in _NAMES:
            return _NAMES[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return list(map(_data, items))
        case ast.Dict(keys=keys, values=values):
            return {str(_data(key)): _data(value) for key, value in zip(keys, values, strict=True)}
        case ast.Call(func=ast.Name(), args=[], keywords=fields) if all(field.arg for field in fields):
            return {field.arg: _data(field.value) for field in fields}
    raise ValueError("it holds code, or a part was left out")


def python_value(text: str) -> Any:
    """The data in a Python ``repr``. An object printed as ``Name(key=value)`` is a dict. Raises ValueError."""
    if len(text) > MAX_LITERAL:
        raise ValueError(f"it is not JSON, and a Python literal has a limit of {MAX_LITERAL:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # of escapes such as \d, which stay as they are
            return _data(ast.parse(text, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("it is neither JSON nor a Python literal") from None


def json_at(text: str, start: int) -> tuple[Any, int] | None:
    """The JSON value that starts there, and its end. Its strings may hold line ends, as pasted ones do."""
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


def unquoted(word: str) -> str:
    """What a shell makes of one word, with no variable expanded. Raises ValueError."""
    if word.startswith("$'"):  # as a browser's "Copy as cURL" writes it, with the escapes that Python has too
        return str(python_value(word[1:].replace("\n", "\\n")))
    if word[0] == "'" and word.count("'") == 2 and word[-1] == "'":
        return word[1:-1]
    if len(word) > MAX_LITERAL:
        raise ValueError(f"a quoted word has a limit of {MAX_LITERAL:,} characters")
    # In double quotes a shell also takes the backslash off these three, and shlex does not.
    plain = re.sub(r"\\(\\)|\\([$`])|\\\n", lambda it: it[0] if it[1] else it[2] or "", word)
    return "".join(shlex.split(plain if word[0] == '"' else word))
