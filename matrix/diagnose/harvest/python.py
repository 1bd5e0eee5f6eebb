"""The messages in a Python file."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence

from ..catalogue.messages import HOLE, Printed

_LEVELS = {"error": "ERROR", "exception": "ERROR", "critical": "ERROR", "warning": "WARNING", "warn": "WARNING"}
_FIELD = re.compile(r"%[-\d.]*[srdf]|\{\w*(?:![rs])?\}")


def _template(node: ast.expr | None, names: dict[str, str]) -> str:
    """The text of an expression, with a hole for each part that is not fixed."""
    match node:
        case ast.Constant(value=str(text)):
            return _FIELD.sub(HOLE, text)
        case ast.JoinedStr(values=parts):
            return "".join(_template(part, names) for part in parts)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _template(left, names) + _template(right, names)
        case ast.BinOp(left=inner, op=ast.Mod()) | ast.Call(func=ast.Attribute(value=inner, attr="format")):
            return _template(inner, names)
        case ast.Name(id=name):
            return names.get(name, HOLE)
    return HOLE


def _first_argument(call: ast.Call) -> ast.expr | None:
    named = (keyword.value for keyword in call.keywords if keyword.arg in ("message", "msg", "detail"))
    return next(named, call.args[0] if call.args else None)


def _message(statement: ast.stmt) -> tuple[str, ast.expr | None] | None:
    """How a statement prints, and what."""
    match statement:
        case ast.Assert(msg=text):
            return "assert", text
        case ast.Raise(exc=ast.Call() as call):
            return ast.unparse(call.func).rpartition(".")[2], _first_argument(call)
        case ast.Expr(value=ast.Call() as call) | ast.Return(value=ast.Call() as call):
            owner, _, name = ast.unparse(call.func).rpartition(".")
            if "error_response" in name:
                return "reply", _first_argument(call)
            if re.search(r"(?i)log|warnings|parser$", owner) and (level := _LEVELS.get(name.removesuffix("_once"))):
                return level, _first_argument(call)
    return None


def _attempt(body: Sequence[ast.stmt]) -> str:
    """What a ``try`` block does, when it does one thing."""
    match body:
        case [ast.Import() | ast.ImportFrom() as first, *_]:
            return ast.unparse(first)
        case [ast.Expr(value=ast.Call(func=f)) | ast.Assign(value=ast.Call(func=f)) | ast.Return(ast.Call(func=f))]:
            return f"{ast.unparse(f)}()"
    return "it"


class _Walk:
    def __init__(self, package: str, file: str) -> None:
        self.package, self.file = package, file
        self.names: dict[str, str] = {}

    def block(self, body: Sequence[ast.stmt], function: str, guard: str) -> Iterator[Printed]:
        for statement in body:
            if said := _message(statement):
                failed = f"not ({ast.unparse(statement.test)})" if isinstance(statement, ast.Assert) else guard
                yield Printed(self.package, _template(said[1], self.names), said[0], self.file, function, failed)
            else:
                yield from self._within(statement, function, guard)

    def _within(self, statement: ast.stmt, function: str, guard: str) -> Iterator[Printed]:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                self.names[name] = _template(value, self.names)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                outer, self.names = self.names, dict(self.names)
                is_special = statement.name.startswith("__")  # __init__ says nothing without its class
                name = f"{function}.{statement.name}" if is_special else statement.name
                yield from self.block(statement.body, name, "")
                self.names = outer
            case ast.ClassDef():
                yield from self.block(statement.body, statement.name, "")
            case ast.If():
                test = ast.unparse(statement.test)
                yield from self.block(statement.body, function, test)
                yield from self.block(statement.orelse, function, f"not ({test})")
            case ast.Try():
                yield from self.block([*statement.body, *statement.orelse, *statement.finalbody], function, guard)
                for handler in statement.handlers:
                    caught = ast.unparse(handler.type) if handler.type else "Exception"
                    raised = f"{_attempt(statement.body)} raises {caught}".removesuffix(" Exception")
                    yield from self.block(handler.body, function, raised)
            case ast.Match():
                for case in statement.cases:
                    test = f"{ast.unparse(statement.subject)} matches {ast.unparse(case.pattern)}"
                    yield from self.block(case.body, function, test)
            case ast.For() | ast.AsyncFor() | ast.While() | ast.With() | ast.AsyncWith():
                yield from self.block(statement.body, function, guard)


def messages(package: str, file: str, source: str) -> list[Printed]:
    """What a file raises, asserts, logs as a warning or worse, or sends as an error reply."""
    with warnings.catch_warnings(action="ignore"):  # of escapes in the file's strings
        tree = ast.parse(source, file)
    return list(_Walk(package, file).block(tree.body, "", ""))
