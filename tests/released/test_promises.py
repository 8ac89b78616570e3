"""What was written against a release keeps working, and what it stored can still be read.

Each folder here is named by a release's commit, and is never changed. It has that release's headers
and C example, what surface.py printed, what `fit --gpus t4 --json --trace` made of program.py, and
the file that a process kept with 1 GiB allocated on the second card of "t4,a100".
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ghostgpu import _build
from processes import GHOSTGPU, python, run
from released.surface import surface

HERE = Path(__file__).parent
HEADERS = "ghostgpu.h", "ghostgpu_kernels.h"
LIBRARY = [f"-L{_build.NATIVE}", f"-Wl,-rpath,{_build.NATIVE}", "-lghostgpu", "-lm"]


@pytest.fixture(params=[path.parent for path in HERE.glob("*/surface.json")], ids=lambda p: p.name)
def release(request):
    return request.param


# ---- C ----


def probe_of(release):
    """Return a program that declares and links each function, and prints each layout and constant."""
    text = subprocess.check_output(["cc", "-E", release / HEADERS[1]], text=True)
    parts = re.split(r'(?m)^# \d+ "(.*)".*$', text)
    own = "".join(
        part for name, part in zip(parts[1::2], parts[2::2], strict=True) if name.endswith(HEADERS)
    )
    facts = []
    for body in re.findall(r"enum \w* ?\{(.*?)\}", own, re.S):
        facts += [
            name for name in re.findall(r"(?:^|,)\s*(\w+)", body) if not name.endswith("_COUNT")
        ]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\} \1;", own, re.S):
        body = re.sub(r"\(\*(\w+)\)\(.*?\)", r" \1", body, flags=re.S)
        facts.append(f"sizeof({name})")
        for field in re.findall(r"(\w+)(?:\[\w+\])?\s*[,;]", body):
            facts += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    functions = re.findall(
        r'(__attribute__\(\(visibility\("default"\)\)\)[^;]*?(gg_\w+)\([^;]*;)', own
    )
    assert len(functions) > 50 and len(facts) > 150
    return "\n".join(
        [
            f"#include <stdio.h>\n#include <{HEADERS[1]}>",
            f"void *volatile declared[] = {{{', '.join(name for _, name in functions)}}};",
            *(declaration for declaration, _ in functions),  # another type would be an error
            "int main(void) {",
            *(f'printf("{fact} %lld\\n", (long long)({fact}));' for fact in facts),
            "}",
        ]
    )


def output_of(source, headers, folder):
    """Return what the program prints, or why it could not be built."""
    command = ["cc", "-std=c11", f"-I{headers}", "-xc", "-", "-o", folder / "program", *LIBRARY]
    built = subprocess.run(command, input=source, text=True, capture_output=True)
    return built.stderr if built.returncode else run([folder / "program"]).stdout


def test_its_c_example_runs_with_its_headers_and_with_ours(release, tmp_path):
    source = (release / "estimate_pi.c").read_text()
    for headers in release, _build.NATIVE / "include":
        assert "3.14" in output_of(source, headers, tmp_path)


def test_its_functions_structs_and_constants_are_unchanged(release, tmp_path):
    probe = probe_of(release)
    wanted = output_of(probe, release, tmp_path)
    assert wanted.startswith("GG_OK 0\n")
    assert output_of(probe, _build.NATIVE / "include", tmp_path) == wanted


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("GG_CHECKED gg_free(void *address);", ""),
        ("gg_free(void *address)", "gg_free(void *address, int more)"),
        ("  size_t context_size;\n", ""),
        ("  size_t context_size;\n", "  size_t context_size, more;\n"),
        ("  GG_ERR_STATE,", "  GG_ERR_NEW, GG_ERR_STATE,"),
    ],
)
def test_a_break_in_c_would_be_noticed(release, tmp_path, old, new):
    for name in HEADERS:
        (tmp_path / name).write_text((release / name).read_text().replace(old, new))
    probe = probe_of(release)
    assert output_of(probe, tmp_path, tmp_path) != output_of(probe, release, tmp_path)


# ---- Python and the command line ----


def lost(old, new, at=""):
    """Return what `old` has and `new` lacks: keys, the types of values, and items that are text."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            loss
            for key in old
            for loss in (lost(old[key], new[key], f"{at}.{key}") if key in new else [f"{at}.{key}"])
        ]
    if isinstance(old, list) and isinstance(new, list):
        missing = [item for item in old if isinstance(item, str) and item not in new]
        losses = [
            min((lost(item, other, f"{at}[]") for other in new), key=len, default=[f"{at}[]"])
            for item in old
            if isinstance(item, dict)
        ]
        return sorted({f"{at}[{item}]" for item in missing}.union(*losses))
    return [] if old is None or type(old) is type(new) else [at]


def test_a_lost_field_or_flag_would_be_noticed():
    old = {"a": [{"b": 1, "c": None}], "d": ["--x"], "e": 1}
    assert lost(old, old | {"more": 2}) == []
    assert lost(old, {"a": [{"c": 2}], "d": [], "e": "1"}) == [".a[].b", ".d[--x]", ".e"]


def test_its_python_names_commands_and_flags_are_there(release):
    assert lost(json.loads((release / "surface.json").read_text()), surface()) == []


def test_its_variables_and_exit_codes(tmp_path):
    source = """
        import os, torch, ghostgpu
        ghostgpu.enable()
        print(torch.cuda.get_device_name(), torch.cuda.mem_get_info()[0], os.environ["GHOSTGPU_RACES"])
    """
    chosen = {"GHOSTGPU_GPUS": "t4", "GHOSTGPU_MEMORY": "1GiB", "GHOSTGPU_RACES": "off"}
    assert run(python(source), **chosen).stdout == f"Tesla T4 {1 << 30} off\n"
    large = python("import torch; torch.empty(1 << 33, device='cuda')")
    for status, words in [
        (1, ["fit", "--gpus", "t4", "--", *large]),
        (2, ["fit", "--steps", "0", "--", "true"]),
        (3, ["fit", "--", "false"]),
        (7, ["run", "--dry", "--", "sh", "-c", "exit 7"]),
        (126, ["run", "--", tmp_path]),
        (126, ["run", "--dry", "--", tmp_path]),
        (127, ["run", "--", "no-such-command"]),
        (127, ["run", "--dry", "--", "no-such-command"]),
    ]:
        run([*GHOSTGPU, *words], status)


# ---- Files ----


def test_a_reader_of_its_files_can_read_ours(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(HERE / "program.py", ".")
    files = ["--trace", "trace.json", "--report", "page.html"]
    done = run([*GHOSTGPU, "fit", "--gpus", "t4", "--json", *files, "program.py"])
    old, new = json.loads((release / "fit.json").read_text()), json.loads(done.stdout)
    assert lost(old, new) == [] and new["version"] == old["version"]

    old, new = (json.loads(Path(folder, "trace.json").read_text()) for folder in (release, "."))
    assert new["otherData"]["version"] == old["otherData"]["version"]
    old["otherData"]["races"] = []  # their text has addresses
    assert lost(old, new) == []
    kinds = [
        {(each["ph"], each.get("cat")) for each in trace["traceEvents"]} for trace in (old, new)
    ]
    assert kinds[0] <= kinds[1]
    assert '<meta name="ghostgpu-report-version" content="1">' in Path("page.html").read_text()


def test_one_of_its_processes_is_seen_on_our_cards(release):
    name, folder = f"released-{os.getpid()}", Path(f"/tmp/ghostgpu-{os.geteuid()}")
    folder.mkdir(0o700, exist_ok=True)
    source = "import torch, ghostgpu; ghostgpu.enable(); print(torch.cuda.mem_get_info(1)[0])"
    variables = {"GHOSTGPU_GPUS": "t4,a100", "GHOSTGPU_MEMORY": "", "GHOSTGPU_RUN": name}
    alone = int(run([sys.executable, "-c", source], **variables).stdout)
    hidden, path = folder / f".{name}", folder / f"{name}.{os.getpid()}"
    # The lock is a child's, since ours would go whenever this process's own ghostgpu looks at the file.
    shutil.copy(release / "process.bin", hidden)
    keeping = f"""
        import fcntl, os, sys
        file = open({str(hidden)!r}, "r+b")
        fcntl.lockf(file, fcntl.LOCK_EX)
        os.rename(file.name, {str(path)!r})
        print(flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen(python(keeping), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        keeper.stdout.readline()
        beside = int(run([sys.executable, "-c", source], **variables).stdout)
        listing = run([*GHOSTGPU, "smi"]).stdout
    assert 1 << 30 < alone - beside < 2 << 30
    assert re.search(rf"(?s)run {name}.*A100.* {keeper.pid} ", listing)
