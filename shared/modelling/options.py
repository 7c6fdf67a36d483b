"""Defines how a model declares the options that `febris train` and `febris evaluate` take for it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from febris.shared.errors import FebrisError


@dataclass(frozen=True)
class Option:
    """An Option describes one field of a model's TrainingOptions to the command line."""

    help: str
    metavar: str | None = None
    """This stands for the value in the help, as FILE does. The value of a COLUMN is spelt as `column_name` does."""
    minimum: float | None = None
    maximum: float | None = None
    also_evaluates: bool = False
    """`febris evaluate` takes the option too."""


class TrainingOptions(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A model declares its training options as the fields of a subclass, each with an Option and a default.

    `miss_cap: Annotated[float, Option("The most to miss.", minimum=0)] = 5` becomes `--miss-cap`. A field is a str,
    an int or a float (any of which may be None), a bool that defaults to False, or a tuple of str, which repeats.
    """

    def refuse(self, data: str, *names: str) -> None:
        """Raise if one of these options was given, since it would be ignored for this kind of data."""
        given = msgspec.to_builtins(self)
        for name in names:
            if name in given:
                raise FebrisError(f"{flag_of(name)} does not apply to {data}.")


Options = TypeVar("Options", bound=TrainingOptions)

PatientColumn = Annotated[str | None, Option("The column that identifies the patient.", "COLUMN", also_evaluates=True)]
LabelColumn = Annotated[str | None, Option("The column with the outcome, 1 or 0.", "COLUMN", also_evaluates=True)]
LabelsFile = Annotated[str | None, Option("A table of outcomes, for an export or scans.", "FILE", also_evaluates=True)]
DroppedColumns = Annotated[tuple[str, ...], Option("A column to leave out. May be repeated.", "COLUMN")]


class DeclaredOption(NamedTuple):
    """A DeclaredOption is one field of a model's TrainingOptions."""

    name: str
    value_type: type
    """This is str, int, float, bool, or tuple for an option that may be repeated."""
    described: Option


def flag_of(name: str) -> str:
    """Spell an option as the command line does: `miss_cap` is `--miss-cap`."""
    return f"--{name.replace('_', '-')}"


def column_name(text: str) -> str:
    """Spell a column's name as it is compared: without case, and with spaces and hyphens as underscores."""
    return "_".join(text.casefold().replace("-", " ").split())


def _value_type(annotation: Any) -> Any:
    if get_origin(annotation) is tuple:
        return tuple
    return next((each for each in get_args(annotation) if each is not type(None)), annotation)


def declared_options(kind: type[TrainingOptions], *, evaluating: bool = False) -> list[DeclaredOption]:
    """List the options that `febris train` takes for a model or, when `evaluating`, those of `febris evaluate`."""
    annotations = get_type_hints(kind, include_extras=True)
    declared = []
    for name in kind.__struct_fields__:
        annotation, *extras = get_args(annotations[name]) or (None,)
        described = next((each for each in extras if isinstance(each, Option)), None)
        if described is None or _value_type(annotation) not in (str, int, float, bool, tuple):
            raise FebrisError(
                f'Declare {kind.__name__}.{name} as Annotated[TYPE, Option("help")], where TYPE is str, int, float, '
                "bool or tuple[str, ...]."
            )
        if described.also_evaluates or not evaluating:
            declared.append(DeclaredOption(name, _value_type(annotation), described))
    return declared


def _checked(option: DeclaredOption, value: Any) -> Any:
    """Return an option's value in its declared type, once it is seen to be within its limits."""
    flag, described = flag_of(option.name), option.described
    if hasattr(value, "__fspath__"):
        value = str(value)
    if option.value_type is tuple and isinstance(value, str):
        value = [value]
    try:
        value = msgspec.convert(value, tuple[str, ...] if option.value_type is tuple else option.value_type)
    except msgspec.ValidationError as error:
        raise FebrisError(f"{flag} is wrong. {error}.") from error
    if described.minimum is not None and not value >= described.minimum:
        raise FebrisError(f"{flag} must be at least {described.minimum:g}.")
    if described.maximum is not None and not value <= described.maximum:
        raise FebrisError(f"{flag} must be at most {described.maximum:g}.")
    spell = column_name if described.metavar == "COLUMN" else str
    if option.value_type is tuple:
        return tuple(spell(item) for items in value for item in items.split(",") if item)
    return spell(value) if option.value_type is str else value


def read_options(kind: type[Options], model: str, given: Mapping[str, Any], *, evaluating: bool = False) -> Options:
    """Check the options that were given for a model. A value of None counts as not given."""
    declared = {option.name: option for option in declared_options(kind, evaluating=evaluating)}
    values = {}
    for name, value in given.items():
        if value is None:
            continue
        if name not in declared:
            taken = ", ".join(map(flag_of, declared)) or "no options"
            command = "febris evaluate" if evaluating else "febris train"
            raise FebrisError(f"{flag_of(name)} does not apply to {model}. For it, `{command}` takes {taken}.")
        values[name] = _checked(declared[name], value)
    return kind(**values)
