"""Spell out each public model class and its settings as a type stub, which is what editors and mypy read.

The package's source is parsed and never imported, so a build needs none of its dependencies.
tests/recommender/test_signatures.py holds the stub equal to the classes that the package makes.
"""

import ast
import textwrap
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

_HEAD = """\
# The build writes this file from each model's Settings, with tools/model_stub.py. Do not edit it.
from collections.abc import Callable
from typing import Any, Literal

from neuralcf.recommender.recommender import Recommender
"""
_PLAIN_TYPES = {"PositiveInt": "int", "PositiveFloat": "float"}
_ARGUMENT = textwrap.TextWrapper(100, initial_indent=" " * 4, subsequent_indent=" " * 8)


class Code(NamedTuple):
    """A piece of source, with the module in which its names are looked up."""

    root: Path
    module: str
    node: Any

    def part(self, node: ast.AST) -> "Code":
        """Return another piece of the same module."""
        return self._replace(node=node)

    def definition(self) -> "Code | None":
        """Return what the package binds this name to, or None if it is not one of the package's names."""
        if isinstance(self.node, ast.Subscript):  # a generic class with its arguments
            return self.part(self.node.value).definition()
        if isinstance(self.node, ast.Attribute):
            owner = self.part(self.node.value).definition()
            return owner and _look_up(self.root, owner.module, self.node.attr)
        return _look_up(self.root, self.module, self.node.id) if isinstance(self.node, ast.Name) else None


class Setting(NamedTuple):
    name: str
    annotation: str
    default: Any
    help: str


def stub_text(root: Path) -> str:
    """Return the stub for the package whose source is in the folder `root`."""
    models = _value(_look_up(root, "neuralcf.models.registry", "BUILT_IN"))
    classes = [
        _class_text(name, _look_up(root, f"neuralcf.models.{module}", f"{name}Scorer"))
        for module, name in models.values()
    ]
    return "\n".join([_HEAD, *classes])


def _class_text(class_name: str, scorer: Code) -> str:
    preset = Setting("preset", "str | None", None, "A recipe to start from. `neuralcf.info` lists them.")
    settings = [preset, *_settings(_attribute(_outline(scorer), "Settings").definition())]
    parameters = [f"{setting.name}: {setting.annotation} = {setting.default!r}" for setting in settings]
    meanings = [f"{setting.name}: {setting.help}" for setting in settings]
    if class_name == "Blend":
        parameters.append("**network_settings: Any")
        meanings.append("**network_settings: Settings of the blend's network, a `ContextNCF` or a `NeuMF`.")
    lines = [
        f'r"""{ast.get_docstring(scorer.node)}',
        "",
        "A setting that is left at None is derived from the data by `fit`.",
        "",
        "Args:",
        *map(_ARGUMENT.fill, meanings),
        '"""',
        "",
        "def __init__(",
        *(f"    {parameter}," for parameter in ("self", "*", *parameters)),
        ") -> None: ...\n",
    ]
    return f"class {class_name}(Recommender[Any]):\n" + textwrap.indent("\n".join(lines), " " * 4)


def _settings(settings_class: Code) -> Iterator[Setting]:
    """Yield the settings that a class declares or inherits."""
    outline = _outline(settings_class)
    defaults = _value(_attribute(outline, "defaults"))
    declared = {
        statement.target.id: owner.code.part(statement)
        for owner in reversed(outline.__mro__[:-1])
        for statement in owner.code.node.body
        if isinstance(statement, ast.AnnAssign) and "ClassVar" not in ast.unparse(statement.annotation)
        if not statement.target.id.startswith("_")
    }
    for name, code in declared.items():
        default, meaning = _declaration(code.part(code.node.value), {})
        annotation = _plain_type(code.part(code.node.annotation))
        if "tuple" in annotation:  # widths may be typed as 64-32-16
            annotation = f"str | {annotation}"
        yield Setting(name, annotation, defaults.get(name, default), meaning)


def _declaration(call: Code, arguments: Mapping[str, Any]) -> tuple[Any, str]:
    """Return the default and the help in a call of `setting`, or of a function that returns such a call."""
    function = call.part(call.node.func).definition()
    given = [_value(call.part(argument), arguments) for argument in call.node.args]
    if function.node.name == "setting":
        default, meaning = given
        return default, meaning
    names = [parameter.arg for parameter in function.node.args.args]
    return _declaration(function.part(function.node.body[-1].value), dict(zip(names, given, strict=True)))


def _plain_type(annotation: Code) -> str:
    """Return a type with the package's aliases spelt out, and without Pydantic's validators."""

    def plain(node: ast.expr) -> str:
        return _plain_type(annotation.part(node))

    match annotation.node:
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([first, *_])):
            return plain(first)
        case ast.Subscript(ast.Name("tuple"), ast.Tuple(members)):
            return f"tuple[{', '.join(map(plain, members))}]"
        case ast.BinOp(left, ast.BitOr(), right):
            return f"{plain(left)} | {plain(right)}"
        case ast.Name(name):
            alias = annotation.definition()
            return _plain_type(alias) if alias else _PLAIN_TYPES.get(name, name)
    return ast.unparse(annotation.node)


def _value(expression: Code, arguments: Mapping[str, Any] | None = None) -> Any:
    """Evaluate an expression of literals, of the package's constants and of a function's `arguments`."""
    names = dict(arguments or {})
    for node in ast.walk(expression.node):
        is_global = isinstance(node, ast.Name) and node.id not in names
        if is_global and (constant := expression.part(node).definition()):
            names[node.id] = _value(constant)
    return eval(ast.unparse(expression.node), names)


@cache
def _outline(code: Code) -> Any:
    """Return an empty class with the same bases within the package, so that Python works out their order."""
    bases = filter(None, (code.part(base).definition() for base in code.node.bases))
    return type(code.node.name, tuple(map(_outline, bases)), {"code": code})


def _attribute(outline: Any, name: str) -> Code:
    """Return the expression that a class, or the nearest of its bases, assigns to a name."""
    for owner in outline.__mro__[:-1]:
        for statement in owner.code.node.body:
            if value := _assigned(statement, name):
                return owner.code.part(value)
    raise LookupError(f"The class {outline.__name__} has no {name}.")


def _assigned(statement: ast.stmt, name: str) -> ast.expr | None:
    """Return the expression that a statement assigns to a name, if it does."""
    match statement:
        case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
            return value if target == name else None
    return None


@cache
def _parse(root: Path, module: str) -> ast.Module | None:
    """Return a module's syntax tree, or None if it is not in the package."""
    path = root.joinpath(*module.split("."))
    path = path / "__init__.py" if path.is_dir() else path.with_suffix(".py")
    return ast.parse(path.read_bytes()) if path.exists() else None


def _look_up(root: Path, module: str, name: str) -> Code | None:
    """Return the class, function, expression or module that a module's name stands for, through imports."""
    tree = _parse(root, module)
    for statement in tree.body if tree else ():
        if isinstance(statement, ast.ClassDef | ast.FunctionDef) and statement.name == name:
            return Code(root, module, statement)
        if value := _assigned(statement, name):
            return Code(root, module, value)
        if isinstance(statement, ast.ImportFrom) and statement.module:
            for alias in statement.names:
                if (alias.asname or alias.name) == name:
                    return _look_up(root, statement.module, alias.name)
    submodule = _parse(root, f"{module}.{name}")
    return submodule and Code(root, f"{module}.{name}", submodule)
