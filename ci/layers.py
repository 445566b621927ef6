"""layers.py [FOLDER]: fails if modules import each other in a circle, or one outside `sys` names the system.

It reads every Rust crate's `src`, and the Python package. Circles count between files, and between folders.
"""

from __future__ import annotations

import ast
import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]
Imports = dict[Module, set[Module]]

#: Each may import only those before it.
CORE_LAYERS = "base sys sync time files settings sink calls process thread hooks api store"
SYSTEM_NAMES = re.compile(
    r"\b(std::os|libc|rustix|nix|signal_hook)::|\bos::(unix|windows)|\btarget_os\b|cfg\((unix|windows)"
)
NOT_CODE = re.compile(r"""//[^\n]*|'(\\.|[^\\'])'|r(#+)".*?"\2|"(\\.|[^\\"])*\"""", re.DOTALL)


def rust_paths(code: str) -> Iterator[Module]:
    """Every path with two parts or more, with the braces of a `use` multiplied out."""
    prefixes: list[Module] = [()]
    for path, opens, mark in re.findall(r"(\w+(?:::\w+)*)(::\{)?|([{}])", code):
        whole = prefixes[-1] + tuple(path.split("::"))
        if mark == "}":
            prefixes.pop()
        elif mark or opens:
            prefixes.append(whole if opens else ())
        elif len(whole) > 1:
            yield whole


def rust_modules(source: Path) -> dict[Module, str]:
    """The code of each file, without its comments, strings and unit tests."""
    return {
        tuple(part for part in file.relative_to(source).with_suffix("").parts if part not in ("lib", "mod")): (
            NOT_CODE.sub("", file.read_text()).partition("#[cfg(test)]\nmod tests")[0]
        )
        for file in source.rglob("*.rs")
    }


def rust_imports(modules: dict[Module, str]) -> Imports:
    def target(module: Module, path: Module) -> Module:
        for part in path:
            if part in ("crate", "super"):
                module = module[:-1] if part == "super" else ()
            elif (*module, part) in modules:
                module = (*module, part)
            elif part != "self":
                break
        return module

    return {module: {target(module, path) for path in rust_paths(code)} for module, code in modules.items()}


def python_imports(package: Path) -> Imports:
    """Those for the type checker count too, since a reader has to follow them."""

    files = {
        file.relative_to(package).with_suffix("").parts: file
        for file in package.rglob("*")
        if file.suffix in (".py", ".pyi")
    }

    def resolved(path: Module) -> Module:
        """A name that is no file is in the module or the package before it."""
        return next((it for it in [path, (*path, "__init__")] if it in files), None) or resolved(path[:-1])

    def imported(node: ast.AST, folder: Module) -> Iterator[Module]:
        if isinstance(node, ast.ImportFrom) and (node.level or (node.module or "").startswith(package.name)):
            start = folder[: len(folder) + 1 - node.level] if node.level else ()
            parts = (node.module or "").removeprefix("" if node.level else package.name).split(".")
            yield from (resolved((*start, *filter(None, parts), alias.name)) for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (
                resolved(tuple(it.name.split(".")[1:])) for it in node.names if it.name.startswith(package.name)
            )
        for child in ast.iter_child_nodes(node):
            yield from imported(child, folder)

    return {module: set(imported(ast.parse(file.read_text()), module[:-1])) for module, file in files.items()}


def circles(imports: Imports) -> Iterator[str]:
    for depth in range(1, max(map(len, imports)) + 1):
        graph: Imports = {}
        for module, targets in imports.items():
            graph.setdefault(module[:depth], set()).update({it[:depth] for it in targets} - {module[:depth]})
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield "a circle: " + " imports ".join("::".join(module) or "the root" for module in error.args[1][::-1])


def upward_imports(imports: Imports, layers: list[str]) -> Iterator[str]:
    for module, targets in imports.items():
        if module and module[0] not in layers:
            yield f"{module[0]} is not among the layers"
        elif module:
            higher = layers[layers.index(module[0]) + 1 :]
            yield from (
                f"{'::'.join(module)} imports {it[0]}, a higher layer" for it in targets if it and it[0] in higher
            )


def faults(root: Path) -> Iterator[str]:
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "*/src/lib.rs"]
    for library in subprocess.check_output(command, cwd=root, text=True).split():
        source = Path(library).parent
        modules = rust_modules(root / source)
        imports = rust_imports(modules)
        found = {*circles(imports), *upward_imports(imports if source.parts[0] == "core" else {}, CORE_LAYERS.split())}
        outside = (module for module, code in modules.items() if module[:1] != ("sys",) and SYSTEM_NAMES.search(code))
        found |= {f"{'::'.join(module) or 'the root'} names the operating system outside sys" for module in outside}
        yield from (f"{source}: {fault}" for fault in sorted(found))
    yield from (f"python/ppamltracer: {fault}" for fault in circles(python_imports(root / "python" / "ppamltracer")))


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])) or None)
