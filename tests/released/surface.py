"""Print the Python names, commands and flags of the installed ghostgpu, as JSON."""

import inspect
import json
import re
import subprocess
import sys

import ghostgpu


def flags(*command):
    text = subprocess.check_output([sys.executable, "-m", *command, "--help"], text=True)
    return sorted(set(re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text)))


def describe(value):
    if isinstance(value, type):
        return [base.__name__ for base in value.__mro__]
    parameters = inspect.signature(value).parameters.values()
    return [f"{i} {p.name} {p.kind.name} {p.default!r}" for i, p in enumerate(parameters)]


def surface():
    listing = subprocess.check_output([sys.executable, "-m", "ghostgpu", "--help"], text=True)
    commands = re.findall(r"(?m)^    (\w+) ", listing)
    return {
        "python": {name: describe(getattr(ghostgpu, name)) for name in ghostgpu.__all__},
        "flags": flags("ghostgpu"),
        "commands": {name: flags("ghostgpu", name) for name in commands},
        "pytest": [flag for flag in flags("pytest") if "ghostgpu" in flag],
    }


if __name__ == "__main__":
    print(json.dumps(surface(), indent=1))
