"""A user's function, and what its annotations ask for."""

import inspect
import typing
from collections.abc import Callable
from typing import Any

from ._files import Input, Output

# The classes that @settings and @state have marked.
MARKED: dict[Any, str] = {Input: "input", Output: "output"}


class Function:
    def __init__(self, function: Callable[..., Any], *, may_yield: bool = False) -> None:
        name, hints = function.__name__, typing.get_type_hints(function)
        if inspect.iscoroutinefunction(function) or (inspect.isgeneratorfunction(function) and not may_yield):
            raise TypeError(f"{name} must be a plain function, as nothing would await it or iterate over it")
        parameters = list(inspect.signature(function).parameters)
        for parameter in parameters:
            if parameter not in hints:
                raise TypeError(f"{name}: the parameter {parameter} needs a type annotation")
        self.call, self.returns = function, hints.get("return")
        # The item, or what the role is asked.
        self.subject = hints[parameters.pop(0)] if parameters and hints[parameters[0]] not in MARKED else None
        for parameter in parameters:
            if hints[parameter] not in MARKED:
                raise TypeError(f"{name}: {parameter} must be Input, Output, or a class with @settings or @state")
        self.wants = [(MARKED[hints[parameter]], hints[parameter]) for parameter in parameters]

    def arguments(self, context: dict[str, Any]) -> list[Any]:
        return [context[name] for name, _ in self.wants]

    def __call__(self, context: dict[str, Any], subject: Any = None) -> Any:
        return self.call(*([] if self.subject is None else [subject]), *self.arguments(context))
