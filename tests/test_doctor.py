"""`ghostgpu doctor`, and the folder that it builds for an image."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from ghostgpu import _build
from processes import GHOSTGPU, ROOT, python, run

DOCTOR = [*GHOSTGPU, "doctor"]
BUILD = python("from ghostgpu import _build; print(_build.bridge())")


def test_it_passes_whatever_is_chosen_and_shows_no_secret():
    output = run(DOCTOR, GHOSTGPU_MEMORY="2MiB", CUDA_VISIBLE_DEVICES="", HF_TOKEN="secret").stdout
    assert "FAILED" not in output
    assert "secret" not in output
    for shown in "pages of", "GHOSTGPU_MEMORY=2MiB", "a race with the host", "ok      dry run":
        assert shown in output


def test_it_names_what_is_missing_or_wrong(tmp_path):
    done = run(DOCTOR, status=1, CXX="no-such-compiler", GHOSTGPU_CACHE=tmp_path)
    assert "FAILED  compiler: the C++ compiler 'no-such-compiler'" in done.stdout
    assert "FAILED  settings: races" in run(DOCTOR, status=1, GHOSTGPU_RACES="loud").stdout


def test_the_self_test_notices_a_race_that_is_not_found():
    options = ["--gpus", "2xt4", "--races", "off", "-m", "ghostgpu._self_test"]
    assert "there was no RaceError" in run([*GHOSTGPU, "run", *options], status=1).stderr


@pytest.fixture(scope="module")
def image():
    """The variables of a container that has the bridge, but no compiler and no home."""
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        folder = Path(top, "opt/ghostgpu")
        # To save a minute, this compiler links by copying the bridge that is there already.
        copier = Path(top, "compiler.py")
        copier.write_text(
            "import shutil, sys\n"
            f"if '-o' in sys.argv: shutil.copyfile({str(_build.bridge())!r}, "
            "sys.argv[sys.argv.index('-o') + 1])"
        )
        strict = ["sh", "-c", 'umask 077 && exec "$@"', "sh", *DOCTOR]
        run(strict, GHOSTGPU_PREBUILT=folder, CXX=f"{sys.executable} {copier}")
        folder.chmod(0o555)
        yield {"GHOSTGPU_PREBUILT": folder, "CXX": "none", "GHOSTGPU_CACHE": copier / "cache"}


def test_an_image_needs_no_compiler_and_no_cache(image):
    folder = image["GHOSTGPU_PREBUILT"]
    assert {path.name.split("-")[0] for path in folder.glob("*.so")} == {"bridge", "kineto"}
    assert "ok      device" in run(DOCTOR, **image).stdout


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_loads_what_root_has_built(image):
    source = """
        import ctypes, os, torch
        from ghostgpu import _build
        os.setuid(65534)
        library = _build.bridge()
        ctypes.CDLL(library)
        print(library.parent)
    """
    done = run(python(source), None, **image)
    if "PermissionError" in done.stderr:
        pytest.skip("this Python is private to root")
    assert done.stdout == f"{image['GHOSTGPU_PREBUILT']}\n", done.stderr


def test_a_run_does_not_write_to_the_folder(tmp_path):
    assert run(BUILD, GHOSTGPU_PREBUILT=tmp_path).stdout.strip() == str(_build.bridge())
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("spoil", ["mode", "owner"])
@pytest.mark.parametrize("is_folder", [True, False])
def test_what_another_user_could_change_is_refused(tmp_path, spoil, is_folder):
    library = Path(shutil.copy(_build.bridge(), tmp_path))
    path = tmp_path if is_folder else library
    if spoil == "mode":
        path.chmod(0o777)
    elif os.geteuid() == 0:
        os.chown(path, 65534, -1)
    else:
        pytest.skip("only root can give a file away")
    assert "another user could write" in run(BUILD, 1, GHOSTGPU_PREBUILT=tmp_path).stderr


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = run(DOCTOR, status=1, GHOSTGPU_PREBUILT=tmp_path / "file/folder")
    assert "Set GHOSTGPU_PREBUILT to a folder" in done.stdout


def test_free_threaded_python_is_refused_before_anything_is_compiled(tmp_path):
    options = ["-DSKBUILD=ON", f"-DPython_EXECUTABLE={sys.executable}"]
    command = ["cmake", "-S", ROOT, "-B", tmp_path, *options, "-DCMAKE_C_FLAGS=-DPy_GIL_DISABLED"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode
    assert "does not run on free-threaded Python" in done.stderr
