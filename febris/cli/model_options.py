"""Builds a command that takes, besides its own options, those that each model in the catalogue declares."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer
from typer.main import get_command

from febris.catalogue import SPECS
from febris.cli.commands.arguments import PLAIN_STYLE
from febris.shared.errors import FebrisError
from febris.shared.modelling.options import DeclaredOption, declared_options, flag_of

_RESERVED = frozenset(
    {"model", "paths", "data", "folder", "out", "site", "reporter", "json", "as_json", "rows", "help"}
)
"""The commands and the functions behind them have parameters of these names."""

OptionsByModel = Mapping[str, list[DeclaredOption]]


def _distinct(by_model: OptionsByModel) -> list[DeclaredOption]:
    """List each option once. Models may share an option's name only if they give it the same type."""
    distinct: dict[str, DeclaredOption] = {}
    for model, options in by_model.items():
        for option in options:
            first = distinct.setdefault(option.name, option)
            if option.name in _RESERVED or first.value_type is not option.value_type:
                raise FebrisError(
                    f"{flag_of(option.name)} of the model {model} already means something else. Rename it."
                )
    return list(distinct.values())


def _as_parameter(option: DeclaredOption) -> inspect.Parameter:
    """Declare an option to Typer. It is None unless it is given, and `_help_by_model` describes it."""
    value_type: Any = list[str] if option.value_type is tuple else option.value_type
    annotation = Annotated[value_type | None, typer.Option(flag_of(option.name), hidden=True)]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def usage_of(option: DeclaredOption) -> str:
    """Return an option as it is typed, such as `--label COLUMN`."""
    if option.value_type is bool:
        return flag_of(option.name)
    usual_metavar = "NUMBER" if option.value_type in (int, float) else "TEXT"
    return f"{flag_of(option.name)} {option.described.metavar or usual_metavar}"


def _help_by_model(by_model: OptionsByModel) -> str:
    """Write a section of help for each model that has options."""
    width = max((len(usage_of(option)) for options in by_model.values() for option in options), default=0)
    sections = []
    for model, options in by_model.items():
        if options:
            lines = [f"  {usage_of(option):{width}}  {option.described.help}" for option in options]
            sections.append("\n".join(["\b", f"Options for {model}:", *lines]))  # \b keeps the lines as they are.
    return "\n\n".join(sections)


def options_by_model(*, evaluating: bool) -> OptionsByModel:
    """Return each trainable model's options for `febris train` or, when `evaluating`, for `febris evaluate`."""
    return {spec.name: declared_options(spec.training_options, evaluating=evaluating) for spec in SPECS if spec.trainer}


def with_model_options(function: Callable[..., None], help_text: str | None, *, evaluating: bool) -> Any:
    """Return a command that calls a function, with the models' options as its further keyword arguments."""
    by_model = options_by_model(evaluating=evaluating)
    own = [each for each in inspect.signature(function).parameters.values() if each.kind is not each.VAR_KEYWORD]
    parameters = [*own, *map(_as_parameter, _distinct(by_model))]

    def command(**arguments: Any) -> None:
        function(**arguments)

    # Typer learns a command's parameters from its signature.
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, **PLAIN_STYLE)
    app.command(function.__name__, help=help_text, epilog=_help_by_model(by_model))(command)
    return get_command(app)
