"""Mistakes in a plugin's class, found before it is ever called."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from scheduler.api.plugin import Hooks, Plugin, PluginArgs
from scheduler.config import ConfigError

HOOKS: dict[str, Callable[..., Any]] = {
    name: hook for name, hook in vars(Hooks).items() if not name.startswith("_")
}
SETTINGS = ("refresh_seconds", "permit_seconds")


class LoadError(ConfigError):
    """A fault in a plugin's code, with its file and line."""


def check(kind: type[Plugin]) -> None:
    """Raises LoadError."""
    for culprit, cause in _faults(kind):
        raise LoadError(place_of(culprit), f"{kind.__name__}{cause}")


def place_of(code: Any) -> str:
    """The file and line of a class or function."""
    try:
        return f"{inspect.getfile(code)}:{inspect.getsourcelines(code)[1]}"
    except (OSError, TypeError):
        return str(getattr(code, "__module__", ""))


def raised(error: BaseException, file: str) -> LoadError:
    """The error, at the last line of `file` that it passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == file]
    cause = str(error)
    if isinstance(error, SyntaxError) and error.filename == file:
        lines, cause = [error.lineno], error.msg
    where = f"{file}:{lines[-1]}" if lines and lines[-1] else file
    return LoadError(where, f"{type(error).__name__}: {cause}"[:500])


def _faults(kind: type[Plugin]) -> Iterator[tuple[object, str]]:
    yield from _misspellings(kind)
    defined = {name: getattr(kind, name) for name in HOOKS if hasattr(kind, name)}
    for name, method in defined.items():
        if cause := _misdeclared(kind, name):
            yield method if callable(method) else kind, f".{name} {cause}"
    if not defined.keys() - {"refresh", "metrics", "normalize_score", "unreserve"}:
        yield kind, " decides nothing: define a hook, such as filter or score"
    for name in ("filter", "score"):
        if name in defined and f"{name}_node" in defined:
            yield kind, f" defines both {name} and {name}_node; keep one"
    if not (isinstance(kind.Args, type) and issubclass(kind.Args, PluginArgs)):
        yield kind, ".Args must derive from scheduler.PluginArgs"
    if not (isinstance(kind.name, str) and kind.name):
        yield kind, ".name must be text"
    if not _takes(kind.__init__, 1):
        yield kind.__init__, ".__init__ must take only self; its args are in self.args"


def _misspellings(kind: type[Plugin]) -> Iterator[tuple[object, str]]:
    for name in dir(kind):
        if name.startswith("_") or name in HOOKS or name in SETTINGS:
            continue
        member = getattr(kind, name, None)
        known, likeness = (HOOKS, 0.8) if inspect.isroutine(member) else (SETTINGS, 0.9)
        if nearest := get_close_matches(name.lower(), known, n=1, cutoff=likeness):
            advice = f"did you mean {nearest[0]}? If not, start its name with _"
            yield member if callable(member) else kind, f".{name} is never used by Berth; {advice}"


def _misdeclared(kind: type[Plugin], name: str) -> str | None:
    method, model = getattr(kind, name), HOOKS[name]
    parameters = list(inspect.signature(model).parameters)
    has_self = inspect.isfunction(inspect.getattr_static(kind, name))
    if not callable(method) or not _takes(method, len(parameters) - (not has_self)):
        return f"must be a method that takes ({', '.join(parameters)})"
    if inspect.iscoroutinefunction(method) == inspect.iscoroutinefunction(model):
        return None
    if inspect.iscoroutinefunction(model):
        return "must be `async def`; wrap a blocking call in asyncio.to_thread"
    return "must be a plain `def`, since decisions never wait; fetch data in `async def refresh`"


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    return True
