"""Rewrites the reference of commands from the command line's own declarations. `make commands` calls it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from typer.main import get_command

from febris.cli.commands import app
from febris.cli.commands.training import BuiltWhenChosen
from febris.cli.model_options import options_by_model, usage_of
from febris.cli.train import command_named

PAGE = Path(__file__).with_name("commands.md")

_INTRODUCTION = """\
# Commands

This page lists every `febris` command with its arguments and options. `febris COMMAND --help` prints the same for one
command. For a first try, assess the example patients:

```sh
febris assess examples/records --demo-models
```

Each command takes its [settings](operations.md#settings) from `FEBRIS_*` variables and from `febris.toml` in the home
folder. A command that fails prints the cause, and exits with a status other than 0.

<!-- `make commands` writes this page. To change it, edit the help in febris/cli. -->"""


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """Yield each command under a group, with its whole name."""
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix} {name}")
        elif isinstance(command, BuiltWhenChosen):
            yield f"{prefix} {name}", command_named(name, command.help)
        else:
            yield f"{prefix} {name}", command


def _table(headings: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    cells = ([cell.replace("|", r"\|") for cell in row] for row in [headings, ("---", "---"), *rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def _as_typed(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return str(parameter.metavar)
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or parameter.name.upper()}"


def _described(parameter: Any) -> str:
    sentences = [parameter.help]
    if parameter.param_type_name == "option" and parameter.multiple:
        sentences.append("May be repeated.")
    if parameter.default is True:
        sentences.append("This is the default.")
    elif parameter.default is not False and parameter.default is not None:
        sentences.append(f"Default: {parameter.default}.")
    return " ".join(sentences)


def _section(name: str, command: Any) -> Iterator[str]:
    shown = [each for each in command.params if not each.hidden]
    always = [each for each in shown if each.required or each.param_type_name == "argument"]
    usage = [name, *map(_as_typed, always), *(["[OPTIONS]"] if len(always) < len(shown) else [])]
    yield from (f"## {name}", command.help, f"```sh\n{' '.join(usage)}\n```")
    if shown:
        yield _table(("Argument or option", "Meaning"), ((f"`{_as_typed(each)}`", _described(each)) for each in shown))
    if command.name in ("train", "evaluate"):
        for model, options in options_by_model(evaluating=command.name == "evaluate").items():
            if options:
                rows = ((f"`{usage_of(each)}`", each.described.help) for each in options)
                yield _table((f"Option for `{model}`", "Meaning"), rows)


def reference() -> str:
    """Return the whole page."""
    commands = dict(_commands(get_command(app), "febris"))
    contents = ((f"[`{name}`](#{name.replace(' ', '-')})", command.help) for name, command in commands.items())
    sections = (part for name, command in commands.items() for part in _section(name, command))
    return "\n\n".join([_INTRODUCTION, _table(("Command", "What it does"), contents), *sections]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
