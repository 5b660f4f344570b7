"""Options of an attack or a training method: the keyword-only parameters of its functions."""

import inspect
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from attacks.errors import InputError, unknown

T = TypeVar("T")


def _fraction(value: object) -> object:
    if isinstance(value, str) and value.count("/") == 1:
        top, bottom = (Fraction(part.strip()) for part in value.split("/"))
        if not bottom:
            raise ValueError("division by zero")
        return float(top / bottom)
    return value


#: A finite number, at least 0, that may be written as a fraction such as 8/255.
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False), BeforeValidator(_fraction)]


_adapter = lru_cache(TypeAdapter)


@lru_cache
def declared(*functions: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return {
        name: parameter
        for function in functions
        for name, parameter in inspect.signature(function, eval_str=True).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }


def validated(place: str, value: object, annotation: Any) -> Any:
    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{place}={value}: {error.errors()[0]['msg']}") from None


def resolve(owner: str, parameters: Mapping[str, inspect.Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """Every option with its value, so that a default spelt out and one left out are the same job."""
    for name in given.keys() - parameters.keys():
        raise unknown(f"option of {owner}", name, parameters)
    options = {}
    for name, parameter in parameters.items():
        value = given.get(name, parameter.default)
        if value is parameter.empty:
            raise InputError(f"{owner} needs a value for '{name}': add --set {owner}.{name}=VALUE")
        annotation = parameter.annotation
        if annotation is parameter.empty:
            annotation = Any if parameter.default in (None, parameter.empty) else type(parameter.default)
        options[name] = validated(f"{owner}.{name}", value, annotation)
    return options


def call(function: Callable[..., T], options: Mapping[str, Any], *arguments: object) -> T:
    """Call `function` with those of the options that it declares."""
    return function(*arguments, **{name: options[name] for name in declared(function) if name in options})
