"""Which of an application's files to import, found by its own Python, 3.9 or later, without running any of them.

``python app_sources.py TARGET [NAME]`` takes a file, a folder or a module's dotted name, and prints JSON: ``modules``
and a ``search_path`` for ``app_models.py``, ``items`` that need no import, in its form, and the ``missing`` modules.
"""

from __future__ import annotations

import ast
import importlib.util
import json
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

Item = dict[str, Any]
_BASES = {"BaseModel", "RootModel", "GenericModel", "SQLModel", "create_model"}
_NOT_THE_APP = ("tests", "test", "node_modules", "__pycache__", "site-packages", "build")
_OF_A_TOOL = {"parameters", "input_schema", "inputSchema"}


@cache
def _tree(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError, OSError, RecursionError):
        return ast.Module([], [])


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """What runs when a module is imported, or may."""
    for inner in ast.iter_child_nodes(node):
        yield inner
        if isinstance(inner, (ast.If, ast.Try, ast.ExceptHandler, ast.With)):
            yield from _statements(inner)


@cache
def _root(path: Path) -> Path:
    """The folder to import a file from, so that its relative imports work. A package may lack ``__init__.py``."""
    root, here = path.parent, Path.cwd()
    while (root / "__init__.py").exists() and root != root.parent:
        root = root.parent
    depth = max((node.level for node in ast.walk(_tree(path)) if isinstance(node, ast.ImportFrom)), default=0)
    if len(path.parents) > depth > len(path.relative_to(root).parts) - 1:
        return here if here in list(path.parents)[depth:] else path.parents[depth]
    return root


@cache
def _installed(top: str) -> Path | None:
    """The folder that holds a top-level module. Finding one imports nothing."""
    with suppress(ImportError, ValueError):
        if spec := importlib.util.find_spec(top):
            return Path(next(iter(spec.submodule_search_locations or [spec.origin or top]))).parent
    return None


def _at(stem: Path) -> Path | None:
    """A module's source, or the folder of a package that has none."""
    options = (stem / "__init__.py", Path(f"{stem}.py"))
    return next((it for it in options if it.is_file()), stem if stem.is_dir() else None)


def _locate(module: str, level: int, importer: Path | None) -> Path | None:
    parts = [part for part in module.split(".") if part]
    if level and importer:
        return _at(importer.parents[min(level, len(importer.parents)) - 1].joinpath(*parts))
    homes = (importer and _root(importer), _installed(parts[0]), *map(Path, sys.path))
    return next(filter(None, (_at(home.joinpath(*parts)) for home in homes if home)), None)


def _is_missing(module: str, importer: Path | None) -> bool:
    top = module.partition(".")[0]
    return not (_installed(top) or _locate(top, 0, importer))


def _dotted(node: ast.AST | None) -> list[str]:
    """``a.b`` for ``a.b``, ``a.b[T]`` and ``a.b(...)``."""
    if isinstance(node, (ast.Subscript, ast.Call)):
        return _dotted(node.value if isinstance(node, ast.Subscript) else node.func)
    if isinstance(node, ast.Attribute):
        return [*_dotted(node.value), node.attr]
    return [node.id] if isinstance(node, ast.Name) else []


class _Ancestry:
    """Follows names through assignments and imports to a model's base. ``missing`` has the modules that end a trail."""

    def __init__(self) -> None:
        self.missing: list[str] = []
        self._seen: set[tuple[Path, str]] = set()

    def is_model(self, path: Path, names: list[str]) -> bool:
        key = path, ".".join(names)
        if not names or names[-1] == "BaseSettings" or key in self._seen or len(names) > 20:
            return False
        self._seen.add(key)
        if any(self._binds(path, node, names) for node in _statements(_tree(path))):
            return True
        package = path if path.is_dir() else path.parent if path.stem == "__init__" else None
        inner = package and _at(package / names[0])
        return bool(inner and self.is_model(inner, names[1:]))

    def _binds(self, path: Path, node: ast.AST, names: list[str]) -> bool:
        first, *rest = names
        if isinstance(node, ast.ClassDef):
            return node.name == first and any(self.is_model(path, _dotted(base)) for base in node.bases)
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            return first in _targets(node) and self.is_model(path, _dotted(node.value) + rest)
        for alias in node.names if isinstance(node, (ast.Import, ast.ImportFrom)) else ():
            if isinstance(node, ast.ImportFrom) and (alias.asname or alias.name) in (first, "*"):
                wanted = names if alias.name == "*" else [alias.name, *rest]
                if self._imported(path, node.module or "", node.level, wanted):
                    return True
            elif first == (alias.asname or alias.name.partition(".")[0]):
                return self._imported(path, alias.name if alias.asname else first, 0, rest)
        return False

    def _imported(self, path: Path, module: str, level: int, names: list[str]) -> bool:
        if names[-1:] and names[-1] in _BASES and module.startswith(("pydantic", "sqlmodel")):
            return True
        if found := _locate(module, level, path):
            return self.is_model(found, names)
        if not level and _is_missing(module, path) and names[-1:] != ["BaseSettings"]:
            self.missing.append(module)
        return False


def _targets(node: ast.Assign | ast.AnnAssign) -> list[str]:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [it.id for it in targets if isinstance(it, ast.Name)]


def _sources(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [it for it in folders if it[0] != "." and it not in _NOT_THE_APP]
        folders[:] = [it for it in folders if not Path(parent, it, "pyvenv.cfg").exists()]
        paths = (Path(parent, name) for name in names if name.endswith(".py") and not name.startswith(("test_", ".")))
        yield from (path for path in paths if path.is_file() and not path.is_symlink())


def _error(path: Path, name: str, text: str, missing: bool = False) -> Item:
    return {"path": str(path), "name": name, "error": text, "missing": missing}


def _is_tool(node: ast.AST) -> bool:
    """Whether a name and parameters are written out in it."""
    keys = ({getattr(key, "value", None) for key in it.keys} for it in ast.walk(node) if isinstance(it, ast.Dict))
    return any("name" in own and own & _OF_A_TOOL for own in keys)


def _survey(path: Path, missing: set[str]) -> tuple[bool, list[Item]]:
    """Whether a file in a folder is to be imported, since importing a script would run it, and else what it holds."""
    items = []
    try:
        if not _tree(path).body and b"pydantic" in path.read_bytes():
            return True, []  # to say why it does not parse
    except OSError as error:
        return False, [_error(path, "", str(error.strerror))]
    for node in _statements(_tree(path)):
        trail = _Ancestry()
        if isinstance(node, ast.ClassDef):
            if any(trail.is_model(path, _dotted(base)) for base in node.bases):
                return True, []
            if trail.missing and any(isinstance(it, ast.AnnAssign) for it in node.body):
                missing.update(trail.missing)
                why = f"it may be a model, but its base is from the missing module {trail.missing[0]!r}"
                items.append(_error(path, node.name, why, True))
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and (name := "".join(_targets(node)[:1])):
            if isinstance(node.value, ast.Call) and _dotted(node.value)[-1:] == ["create_model"]:
                return True, []
            if name[0] != "_" and isinstance(node.value, ast.List) and any(map(_is_tool, node.value.elts)):
                try:
                    value = json.loads(json.dumps(ast.literal_eval(node.value), allow_nan=False))
                    items.append({"path": str(path), "name": name, "line": None, "is_model": False, "value": value})
                except (ValueError, TypeError):
                    items.append(_error(path, name, "only running the file gives these tools: name it to allow that"))
    return False, items


def _lacks(paths: list[Path]) -> Iterator[str]:
    """The missing modules that these files cannot do without, nor those of the application that they import."""
    todo, seen, homes = list(paths), set(paths), {Path.cwd(), *map(_root, paths)}
    while todo:
        path = todo.pop()
        found: list[Path | None] = [path.with_name("__init__.py"), path.parent.parent / "__init__.py"]
        for node in _tree(path).body:
            wanted = [(alias.name, 0) for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom):
                names = (f"{node.module or ''}.{alias.name}" for alias in node.names)
                wanted = [(name, node.level) for name in (node.module or "", *names)]
            yield from (name.partition(".")[0] for name, level in wanted if not level and _is_missing(name, path))
            found += (_locate(name, level, path) for name, level in wanted)
        for other in filter(None, found):
            is_own = homes.intersection(other.parents) and "site-packages" not in other.parts
            if is_own and other not in seen and other.is_file():
                seen.add(other)
                todo.append(other)


def _module(path: Path) -> Item:
    parts = path.relative_to(_root(path)).with_suffix("").parts
    name = ".".join(parts[:-1] if path.stem == "__init__" else parts)
    return {"path": str(path), "root": str(_root(path)), "module": name}


def survey(target: str, name: str = "") -> Item:
    """What the script prints."""
    is_path = target.endswith(".py") or (os.path.isdir(target) and not name)
    path = Path(os.path.abspath(target)) if is_path else _locate(target, 0, None)
    missing = set() if is_path or not _is_missing(target, None) else {target}
    items: list[Item] = []
    if path and not name and (path.is_dir() or (not is_path and path.stem == "__init__")):
        found = {file: _survey(file, missing) for file in sorted(_sources(path if path.is_dir() else path.parent))}
        files = [file for file, (is_wanted, _) in found.items() if is_wanted]
        items, modules = [item for _, own in found.values() for item in own], list(map(_module, files))
    else:
        files = [path] if path else []
        modules = list(map(_module, files)) if is_path else [{"path": target, "root": None, "module": target}]
    return {"modules": modules, "items": items, "missing": sorted(missing.union(_lacks(files)))}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.path[:1] = [os.getcwd(), *([os.path.abspath("src")] if os.path.isdir("src") else [])]
    print(json.dumps({**survey(*sys.argv[1:]), "search_path": sys.path}))
