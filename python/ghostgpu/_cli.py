"""The command line."""

import argparse
import importlib.util
import os
import re
import signal
import sys
from collections.abc import Sequence

from ghostgpu import _build, _clocks, _environment
from ghostgpu._errors import SetupError
from ghostgpu._measuring.request import Request
from ghostgpu._text import say

_USAGE = "ghostgpu {} [OPTION...] (SCRIPT.py | -m MODULE | -- COMMAND) [ARGUMENT...]"
_TAKING_VALUES = (
    "--gpus",
    "--memory",
    "--races",
    "--compile",
    "--compute",
    "--shake",
    "--report",
    "--trace",
    "--steps",
    "--writable",
    "--ranks",
    "--largest",
    "--clock",
    "--price",
    "--total-steps",
)
_MOST_RANKS = 64


def _output_path(text: str) -> str:
    """Find out before the run, not after it, that its file cannot be written."""
    path = os.path.abspath(text)
    folder = os.path.dirname(path)
    if not text or os.path.isdir(path):
        raise argparse.ArgumentTypeError(f"{text!r} is a folder, not a file")
    if not os.path.isdir(folder):
        raise argparse.ArgumentTypeError(f"there is no folder {folder!r}")
    if not os.access(path if os.path.exists(path) else folder, os.W_OK):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be written")
    if path.endswith(".py"):
        raise argparse.ArgumentTypeError(f"{text!r} is a script. Name the file to write before it")
    return path


def _writable_path(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    if text.endswith(".py"):
        raise argparse.ArgumentTypeError(f"{text!r} is a script. Name the path to allow before it")
    if set(text) & set("*?,") and not os.path.lexists(text):
        raise argparse.ArgumentTypeError(
            f"there is no {text!r}. Give no patterns or lists, but --writable once for each path"
        )
    return text


def _step_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _range(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,18})\s*(?:\.\.|-|:)\s*(\d{1,18})\s*", text)
    if not found or int(found[1]) > int(found[2]):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a range of whole numbers, such as 1..4096"
        )
    return int(found[1]), int(found[2])


def _values(text: str) -> range:
    found = re.fullmatch(r"(.*(?:\.\.|:).*)(?:\.\.|:)\s*([1-9]\d{0,17})\s*", text)
    low, high = _range(found[1] if found else text)
    return range(low, high + 1, int(found[2]) if found else 1)


def _ranks(text: str) -> list[int]:
    ranks: set[int] = set()
    for item in text.split(","):
        try:
            low, high = _range(f"{item}..{item}" if item.strip().isdecimal() else item)
        except argparse.ArgumentTypeError:
            raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 0,7 or 0-3") from None
        ranks.update(range(low, min(high, low + _MOST_RANKS) + 1))
    if len(ranks) > _MOST_RANKS:
        raise argparse.ArgumentTypeError(f"at most {_MOST_RANKS} ranks can be run")
    return sorted(ranks)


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
    parser.add_argument(
        "--compile",
        choices=_environment.COMPILE_MODES,
        help="what runs the graphs of torch.compile (default: inductor)",
    )
    parser.add_argument(
        "--compute",
        metavar="DEVICE",
        help="a real device, such as mps, for large products, convolutions and attention",
    )
    parser.add_argument(
        "--shake", metavar="SEED", help="vary what a card leaves open, such as ties and empty()"
    )
    parser.add_argument(
        "--report", metavar="FILE.html", type=_output_path, help="write a page about the memory"
    )
    parser.add_argument(
        "--trace", metavar="FILE.json", type=_output_path, help="write a trace for Perfetto"
    )
    parser.set_defaults(parser=parser, dry=False, steps=0, ranks=None, writable=[], clock=None)


def _add_writable_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--writable",
        metavar="PATH",
        type=_writable_path,
        action="append",
        help="let a dry run really change this file or folder; may be repeated",
    )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ghostgpu", description="CUDA devices for PyTorch on machines that have none."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    run = commands.add_parser(
        "run", usage=_USAGE.format("run"), allow_abbrev=False, help="run a program on emulated GPUs"
    )
    _add_device_options(run, "a100")
    run.add_argument(
        "--dry", action="store_true", help="allocate as usual, but skip large computations"
    )
    run.add_argument(
        "--clock",
        choices=_environment.CLOCKS,
        help="whose time the program sees: the host's (default), or what the card would take",
    )
    _add_writable_option(run)
    fit = commands.add_parser(
        "fit",
        usage=_USAGE.format("fit"),
        allow_abbrev=False,
        help="tell which cards a program fits on",
    )
    _add_device_options(fit, "a100")
    fit.add_argument(
        "--steps",
        metavar="N",
        type=_step_count,
        help="stop after N optimizer steps (default: when memory has settled)",
    )
    fit.add_argument(
        "--largest",
        metavar="LOW..HIGH[..STEP]",
        type=_values,
        help="find the largest value that fits, for the {} among the program's arguments",
    )
    fit.add_argument(
        "--ranks",
        metavar="LIST",
        type=_ranks,
        help="run rank 0 and these, such as 7,56-63 (default: all up to 8, else a sample)",
    )
    fit.add_argument(
        "--price",
        metavar="CARD=PRICE,...",
        help="what a card costs an hour, such as h100=2.5,l4=0.7",
    )
    fit.add_argument(
        "--total-steps",
        metavar="N",
        type=_step_count,
        help="give the hours and the cost of N optimizer steps",
    )
    fit.add_argument(
        "--strict", action="store_true", help="exit with 4 if it fits, but with doubts"
    )
    fit.add_argument(
        "--json", action="store_true", help="print one JSON document, and nothing else"
    )
    _add_writable_option(fit)
    fit.set_defaults(dry=True, clock="host")
    demo = commands.add_parser(
        "demo", allow_abbrev=False, help="train a small model on emulated GPUs"
    )
    _add_device_options(demo, "2xa100")
    commands.add_parser("cards", help="list the cards")
    commands.add_parser("smi", help="show the devices that are in use, and their processes")
    commands.add_parser("doctor", help="check that ghostgpu can run here")
    return parser


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separate our own options from the program, whose arguments may look like ours."""
    if arguments[:1] not in (["run"], ["fit"]):
        return arguments, []
    index = 1
    while index < len(arguments):
        word = arguments[index]
        if word == "--" or not word.startswith("-") or word.startswith("-m"):
            break
        index += 2 if word in _TAKING_VALUES else 1
    return arguments[:index], arguments[index:]


def _command(parser: argparse.ArgumentParser, program: list[str]) -> list[str]:
    if program in ([], ["--"], ["-m"]):
        parser.error("name a script, a module after -m, or a command after --")
    if program[0] == "--":
        return program[1:]
    if not program[0].startswith("-m") and not os.path.exists(program[0]):
        parser.error(f"there is no script {program[0]!r}. To run a command, put -- before it")
    return [sys.executable, *program]


def _variables(options: argparse.Namespace) -> dict[str, str]:
    if options.compile:
        os.environ["GHOSTGPU_COMPILE"] = options.compile
    if options.compute:
        os.environ["GHOSTGPU_COMPUTE"] = options.compute
    if options.shake:
        os.environ["GHOSTGPU_SHAKE"] = options.shake
    if options.clock:
        os.environ["GHOSTGPU_CLOCK"] = options.clock
    try:
        return (
            _environment.variables(
                options.gpus, options.memory, options.races, options.command == "fit"
            )
            | _environment.new_run()
        )
    except ValueError as error:
        parser: argparse.ArgumentParser = options.parser
        parser.error(str(error))


def _request(options: argparse.Namespace) -> Request:
    if options.report and options.report == options.trace:
        options.parser.error("--report and --trace name the same file")
    if options.writable and not options.dry:
        options.parser.error("--writable is for dry runs. Without --dry, everything is writable")
    return Request(options.dry, options.report, options.trace, steps=options.steps)


def _fit(options: argparse.Namespace, words: list[str]) -> int:
    from ghostgpu._measuring import fit, largest, launcher, prices

    command, variables = _command(options.parser, words), _variables(options)
    job, name = variables["GHOSTGPU_GPUS"], words[1] if words[0] in ("--", "-m") else words[0]
    count = len(launcher.cards_of(job))
    if options.ranks and options.ranks[-1] >= count:
        options.parser.error(f"--ranks: the last rank on {job} is {count - 1}")
    if options.largest and not any(largest.BLANK in word for word in command[1:]):
        options.parser.error(
            "--largest needs a {} among the program's arguments, as in --batch-size {}"
        )
    try:
        plan = prices.Plan(prices.parse(options.price), options.total_steps)
    except ValueError as error:
        options.parser.error(f"--price: {error}")
    request = _request(options)._replace(job=job, ranks=options.ranks)
    program = fit.Program(command, name, variables, request, options.writable, options.json)
    try:
        if words[0] != "--":
            _build.bridge()
        outcome = (
            largest.search(program, options.largest) if options.largest else fit.measure(program)
        )
    except SetupError as error:
        outcome = fit.failure(program, str(error).rstrip("."))
    outcome = outcome._replace(document=prices.applied(outcome.document, plan))
    return fit.tell(outcome, options.report, options.json, options.strict)


def _run(options: argparse.Namespace, program: list[str]) -> int:
    """Become the program, so that its signals, output and exit status are simply its own."""
    command = _command(options.parser, program)
    request = _request(options)
    variables = _variables(options) | request.variables()
    if options.dry:
        from ghostgpu._measuring import protection, wording

        say(wording.NOT_REAL)
    if variables["GHOSTGPU_CLOCK"] == "card":
        say(_clocks.NOTICE)
    # A command may start another Python, with a PyTorch of its own. Numba needs none.
    if program[0] != "--" and (any(request) or importlib.util.find_spec("torch")):
        _build.bridge()
    # Python ignores these two, and an ignored signal would stay so in the program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        whole = protection.protected(command, request, options.writable) if options.dry else command
        os.execvpe(whole[0], whole, os.environ | variables)
    except OSError as error:
        say(f"cannot run {command[0]!r}: {error.strerror}")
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
    if options.command in ("run", "fit"):
        return (_run if options.command == "run" else _fit)(options, program)
    from ghostgpu import _doctor, _reports

    return {"cards": _reports.cards, "smi": _reports.smi, "doctor": _doctor.doctor}[
        options.command
    ]()


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        return _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except SetupError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
