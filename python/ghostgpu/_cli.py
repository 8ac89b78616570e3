"""The command line."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence

from ghostgpu import _build, _environment
from ghostgpu._errors import SetupError

_RUN_USAGE = "ghostgpu run [OPTION...] (SCRIPT.py | -m MODULE | -- COMMAND) [ARGUMENT...]"


def _add_device_options(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--gpus", metavar="CARDS", help=f"such as t4, 2xa100 or a100,t4 (default: {default})"
    )
    parser.add_argument(
        "--memory", metavar="SIZE", help="what PyTorch can allocate on each card, such as 24GiB"
    )
    parser.add_argument(
        "--races", choices=("warn", "error", "off"), help="what a stream race does (default: warn)"
    )
    parser.set_defaults(parser=parser)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ghostgpu", description="CUDA devices for PyTorch on machines that have none."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    run = commands.add_parser(
        "run", usage=_RUN_USAGE, allow_abbrev=False, help="run a program on emulated GPUs"
    )
    _add_device_options(run, "a100")
    demo = commands.add_parser(
        "demo", allow_abbrev=False, help="train a small model on emulated GPUs"
    )
    _add_device_options(demo, "2xa100")
    commands.add_parser("cards", help="list the cards")
    commands.add_parser("doctor", help="check that ghostgpu can run here")
    return parser


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separate run's own options from the program, whose arguments may look like ours."""
    if arguments[:1] != ["run"]:
        return arguments, []
    index = 1
    while index < len(arguments):
        word = arguments[index]
        if word == "--" or not word.startswith("-") or word.startswith("-m"):
            break
        index += 2 if word in ("--gpus", "--memory", "--races") else 1
    return arguments[:index], arguments[index:]


def _command(parser: argparse.ArgumentParser, program: list[str]) -> list[str]:
    if program in ([], ["--"], ["-m"]):
        parser.error("name a script, a module after -m, or a command after --")
    if program[0] == "--":
        return program[1:]
    if not program[0].startswith("-m") and not os.path.exists(program[0]):
        parser.error(f"there is no script {program[0]!r}. To run a command, put -- before it")
    return [sys.executable, *program]


def _run(options: argparse.Namespace, program: list[str]) -> int:
    """Become the program, so that its signals, output and exit status are simply its own."""
    command = _command(options.parser, program)
    try:
        variables = _environment.variables(options.gpus, options.memory, options.races)
    except ValueError as error:
        options.parser.error(str(error))
    # A command may start another Python, with a PyTorch of its own.
    if program[0] != "--":
        _build.bridge()
    # Python ignores these two, and an ignored signal would stay so in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, os.environ | variables | _environment.new_run())
    except OSError as error:
        print(f"ghostgpu: cannot run {command[0]!r}: {error.strerror}", file=sys.stderr)
        return 127 if isinstance(error, FileNotFoundError) else 126


def _dispatch(arguments: list[str]) -> int:
    ours, program = _split(arguments)
    parser = _parser()
    options = parser.parse_args(ours)
    if options.version:
        from importlib.metadata import version

        print("ghostgpu", version("ghostgpu"))
        return 0
    if options.command is None:
        parser.error("name a command")
    if options.command == "demo":
        if options.gpus is None:
            options.gpus = "2xa100"
        return _run(options, ["-m", "ghostgpu._demo"])
    if options.command == "run":
        return _run(options, program)
    from ghostgpu import _reports

    return _reports.cards() if options.command == "cards" else _reports.doctor()


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except SetupError as error:
        print(f"ghostgpu: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
