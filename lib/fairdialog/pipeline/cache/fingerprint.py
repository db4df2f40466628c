"""Digests of values, and of the code that they refer to, that are the same in every process."""

import ast
import dataclasses
import dis
import hashlib
import inspect
import linecache
import logging
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Set
from datetime import date, timedelta
from enum import Enum
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from fairdialog.data.digests import hash_file, hash_files, hash_values
from fairdialog.pipeline.cache.source import PACKAGE_NAME, SOURCE_INDEX, dump_syntax, find_imports
from fairdialog.pipeline.errors import RunError

PRIMITIVE_TYPES = (type(None), bool, int, float, complex, str, bytes, range, slice, date, timedelta)


def compute_fingerprint(value: Any) -> str:
    """Hash a value and the code that it refers to.

    Args:
        value: Any value that `Fingerprint` accepts.

    Returns:
        The hexadecimal digest.

    Raises:
        RunError: If the value contains an unsupported type or a path that does not exist.
    """
    return Fingerprint(value).digest


class Fingerprint:
    """The digest of a value, with the modules that its functions and classes depend on.

    A path is hashed by its content. A library function is hashed by its module and that module's imports. A
    function from a notebook or a script is hashed by its syntax tree and by the values that it refers to.

    Args:
        value: Primitives, containers, arrays, tables, settings, dataclasses, paths, functions or classes.

    Attributes:
        modules: The digest of each library module that the value depends on, and "" for each other package.
        digest: The hexadecimal digest of the value and of `modules`.

    Raises:
        RunError: If the value contains an unsupported type or a path that does not exist.
    """

    def __init__(self, value: Any) -> None:
        self._imports: set[str] = set()
        self._definition_stack: list[Any] = []  # the definitions being described, to detect recursion
        description = self._describe_value(value)
        self.modules = SOURCE_INDEX.hash_imported_modules(self._imports)
        self.digest = hash_values([description, self.modules])

    def _describe_value(self, value: Any) -> Any:
        """Convert a value to nested lists of primitives, whose `repr` differs for different values."""
        describe = self._describe_value
        if isinstance(value, np.generic):
            return describe(value.item())
        if isinstance(value, Enum):
            return ["enum", type(value).__name__, value.name, describe(value.value)]
        if isinstance(value, PRIMITIVE_TYPES) or value is pd.NA:
            return value
        if isinstance(value, pd.DataFrame):
            columns = [[name, self._hash_column(column)] for name, column in value.items()]
            return ["table", self._describe_index(value.index), columns]
        if isinstance(value, pd.Series):
            return ["series", value.name, self._describe_index(value.index), self._hash_column(value)]
        if isinstance(value, pd.Index):
            return self._describe_index(value)
        if isinstance(value, np.ndarray) and value.dtype.kind not in "OT":
            return ["array", value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, np.ndarray | pd.api.extensions.ExtensionArray):
            return describe(value.tolist())
        if isinstance(value, Path):
            return _describe_path(value)
        if isinstance(value, BaseModel):
            return [describe(type(value)), describe(dict(value))]
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            field_names = [field.name for field in dataclasses.fields(value) if field.compare]
            return [describe(type(value)), describe({name: getattr(value, name) for name in field_names})]
        if isinstance(value, Mapping):
            return ["mapping", [[describe(key), describe(item)] for key, item in value.items()]]
        if isinstance(value, Set):
            return ["set", sorted(repr(describe(item)) for item in value)]
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", [describe(item) for item in value]]
        if isinstance(value, re.Pattern):
            return ["pattern", value.pattern, value.flags]
        if isinstance(value, logging.Logger):
            return ["logger"]
        return self._describe_code(value)

    def _describe_index(self, index: pd.Index) -> Any:
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        return ["index", [[level.name, self._hash_column(pd.Series(level))] for level in levels]]

    def _hash_column(self, column: pd.Series) -> str:
        """Hash a column through Arrow, so that writing it to Parquet and reading it back changes nothing."""
        try:
            array = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):
            return hash_values(self._describe_value(column.tolist()))
        has_primitive_values = pa.types.is_primitive(array.type) and array.null_count < len(array)
        categories = column.cat.categories.tolist() if isinstance(column.dtype, pd.CategoricalDtype) else []
        return hash_values([str(array.type) if has_primitive_values else "", categories, array.to_pylist()])

    def _describe_code(self, value: Any) -> Any:
        if isinstance(value, partial):
            return ["partial", self._describe_value([value.func, value.args, value.keywords])]
        if isinstance(value, MethodType):
            return ["method", self._describe_value([value.__func__, value.__self__])]
        if isinstance(value, ModuleType):
            self._imports.add(value.__name__)
            return ["module", value.__name__]
        # A wrapper copies __module__ from the wrapped function, so only its globals name its own module.
        module = value.__globals__.get("__name__") if isinstance(value, FunctionType) else None
        if callable(value) and hasattr(value, "__wrapped__") and (module is None or _is_installed(module)):
            return self._describe_code(value.__wrapped__)
        if not (inspect.isroutine(value) or isinstance(value, type | np.ufunc)):
            raise RunError(
                f"A {type(value).__name__} cannot be part of a cache key. Pass the values from which it is "
                "built: tables, settings, checkpoints, paths or primitives."
            )
        module = module or getattr(value, "__module__", None) or "builtins"
        name = [module, getattr(value, "__qualname__", value.__name__)]
        if any(value is definition for definition in self._definition_stack):
            return name
        self._definition_stack.append(value)
        try:
            is_user_code = module.partition(".")[0] != PACKAGE_NAME and not _is_installed(module)
            if is_user_code and isinstance(value, type):
                return self._describe_class(value)
            if is_user_code and isinstance(value, FunctionType):
                return self._describe_function(value)
            self._imports.add(module)
            receiver = getattr(value, "__self__", None)  # of a built-in method, such as ", ".join
            return [name, self._describe_value(receiver), self._describe_value(_get_closure_values(value))]
        finally:
            self._definition_stack.pop()

    def _describe_function(self, function: FunctionType) -> Any:
        """Describe a user's function by its syntax tree, and its global, closure and default values."""
        code_objects = list(_walk_code_objects(function.__code__))
        nodes = _find_definitions(function.__code__)
        self._imports.update(name for node in nodes for name in find_imports(node))
        global_names = {
            instruction.argval
            for code in code_objects
            for instruction in dis.get_instructions(code)
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        }
        global_values = {
            name: function.__globals__[name] for name in sorted(global_names) if name in function.__globals__
        }
        variables = []
        for name, value in (global_values | _get_closure_values(function)).items():
            if isinstance(value, ModuleType) and value.__name__.partition(".")[0] == PACKAGE_NAME:
                # Any name in the bytecode may be an attribute of the module, or of one of its submodules.
                attributes = {attribute for code in code_objects for attribute in code.co_names}
                members = {f"{value.__name__}.{attribute}" for attribute in attributes}
                self._imports |= members
                self._imports.update(
                    f"{member}.{attribute}" for member in members for attribute in attributes
                )
            try:
                variables.append([name, self._describe_value(value)])
            except RunError as error:
                raise RunError(f"{function.__name__} uses `{name}`. {error}") from None
        defaults = self._describe_value([function.__defaults__, function.__kwdefaults__])
        return ["function", [dump_syntax(node) for node in nodes], variables, defaults]

    def _describe_class(self, user_class: type) -> Any:
        members: dict[str, Any] = {}
        for name, member in vars(user_class).items():
            member = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
            if isinstance(member, FunctionType):
                # Skip the methods that dataclasses generate, which have no source.
                if inspect.unwrap(member).__code__.co_qualname.startswith(user_class.__qualname__):
                    members[name] = member
            elif not name.startswith("_") and isinstance(member, (*PRIMITIVE_TYPES, list, tuple, dict, Set)):
                members[name] = member
        return ["class", user_class.__name__, self._describe_value([user_class.__bases__, members])]


def _describe_path(path: Path) -> Any:
    if path.is_file():
        return ["file", path.suffix, hash_file(path)]
    if not path.is_dir():
        raise RunError(f"{path} does not exist.")
    return ["directory", hash_files(path, _list_visible_files(path))]


def _list_visible_files(directory: Path) -> Iterator[Path]:
    """Yield files at any depth, through symbolic links, without hidden files and documentation."""
    for path in directory.iterdir():
        if path.exists() and not path.name.startswith((".", "__")) and path.suffix != ".md":
            yield from _list_visible_files(path) if path.is_dir() else [path]


def _is_installed(module: str) -> bool:
    """Check for a module of the standard library or of a dependency, which is hashed by its name alone."""
    if module.partition(".")[0] in sys.stdlib_module_names:
        return True
    if module == "__main__":
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    site_directories = [sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages()]
    return file is None or any(Path(file).is_relative_to(directory) for directory in site_directories)


def _get_closure_values(function: Any) -> dict[str, Any]:
    if not isinstance(function, FunctionType) or not function.__closure__:
        return {}
    values = (cell.cell_contents for cell in function.__closure__)
    return dict(zip(function.__code__.co_freevars, values, strict=True))


def _walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code_objects(constant)


def _find_definitions(code: CodeType) -> list[ast.AST]:
    """Find a function's syntax tree in the source of its cell or file."""
    definitions: list[ast.AST] = []
    positions = [
        (line, column) for line, _, column, end_column in code.co_positions() if line and column != end_column
    ]
    for node in ast.walk(ast.parse("".join(linecache.getlines(code.co_filename)))):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first_line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            if first_line == code.co_firstlineno:
                definitions.append(node)
        elif (
            isinstance(node, ast.Lambda) and code.co_name == "<lambda>" and code.co_firstlineno == node.lineno
        ):
            # One line may contain several lambdas, so select by the positions of the instructions.
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            if all(start <= position <= end for position in positions):  # type: ignore[operator]
                definitions.append(node)
    if not definitions:
        raise RunError(f"The source of {code.co_name} cannot be found: define it in a cell or a file.")
    return definitions
