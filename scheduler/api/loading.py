"""Finds users' plugins, in installed packages and in files."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from importlib.metadata import entry_points
from itertools import count
from pathlib import Path
from types import ModuleType

from scheduler.api.checks import LoadError, place_of, raised
from scheduler.api.plugin import Plugin
from scheduler.config.registry import BUILT_IN, Registry

ENTRY_POINT_GROUP = "berth.plugins"
_NOT_PLUGINS = (".", "_", "test_", "conftest.")  # how the names of other files in a folder start

_module_numbers = count()


def registry_with(kinds: Iterable[type[Plugin]]) -> Registry:
    """The built-in plugins and these. Raises LoadError."""
    registry = dict(BUILT_IN)
    places = dict.fromkeys(BUILT_IN, "a built-in plugin")
    for kind in dict.fromkeys(kinds):
        from scheduler.api.adapter import adapted  # slow to import, and most runs have no plugin

        adapter = adapted(kind)
        if kind.name in registry:
            raise LoadError(place_of(kind), f"the name {kind.name} is taken by {places[kind.name]}")
        registry[kind.name], places[kind.name] = adapter, place_of(kind)
    return registry


def installed_plugins() -> Iterator[type[Plugin]]:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            kind = entry.load()
        except (Exception, SystemExit) as error:
            raise raised(error, _origin(error) or f"entry point {entry.value}") from error
        if not _is_plugin(kind):
            raise LoadError(f"entry point {entry.value}", "is no subclass of scheduler.Plugin")
        yield kind


def plugins_in(paths: Iterable[Path]) -> Iterator[type[Plugin]]:
    """The plugins that files define. A folder stands for the Python files directly in it."""
    defined: dict[Path, list[type[Plugin]]] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(f for f in path.glob("*.py") if not f.name.startswith(_NOT_PLUGINS))
        for file in files:
            if file.resolve() not in defined:
                defined[file.resolve()] = _defined_by(_run(file))
                yield from defined[file.resolve()]
        if not any(defined[file.resolve()] for file in files):
            raise LoadError(str(path), "defines no subclass of scheduler.Plugin")


def _run(file: Path) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise LoadError(str(file), f"cannot be read: {error.strerror}") from None
    # Its neighbours can be imported, but come last, so that a `queue.py` hides no real module.
    if (folder := str(file.absolute().parent)) not in sys.path:
        sys.path.append(folder)
    module = ModuleType(f"berth_plugin_{next(_module_numbers)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # where annotations are resolved
    try:
        exec(compile(source, file, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        raise raised(error, str(file)) from error
    return module


def _defined_by(module: ModuleType) -> list[type[Plugin]]:
    return [
        each
        for name, each in vars(module).items()
        if _is_plugin(each) and each.__module__ == module.__name__ and not name.startswith("_")
    ]


def _is_plugin(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Plugin)


def _origin(error: BaseException) -> str | None:
    """The file of the innermost module that was being imported, if it got that far."""
    if isinstance(error, SyntaxError):
        return error.filename
    frames = traceback.extract_tb(error.__traceback__)
    return next((each.filename for each in reversed(frames) if each.name == "<module>"), None)
