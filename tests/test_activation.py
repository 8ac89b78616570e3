"""enable(), and the first-use build. A script stands in for the compiler, to keep these quick."""

import os
import signal
import subprocess
import sys
import time

import pytest
from processes import GHOSTGPU, finish, plain_environment, python, run, start

BUILD = python("from ghostgpu import _build; print(_build.bridge())")


def test_enable_before_import_torch():
    source = """
        import importlib.util, sys, ghostgpu
        ghostgpu.enable(gpus="3xl4", memory=2**30)
        assert importlib.util.find_spec("torch") and "torch" not in sys.modules
        import torch
        assert not torch.cuda.is_initialized()
        assert (torch.cuda.device_count(), torch.cuda.get_device_name()) == (3, "NVIDIA L4")
        ghostgpu.enable()
        try:
            ghostgpu.enable("t4")
        except RuntimeError as error:
            print(error)
    """
    assert "already in use" in run(python(source)).stdout


def test_enable_after_torch_has_been_used():
    source = """
        import torch
        from torch.cuda import Stream
        torch.cuda.is_available()
        torch.ones(1, requires_grad=True).sum().backward()
        import ghostgpu
        ghostgpu.enable(2)
        with torch.cuda.stream(Stream(1)):
            x = torch.ones(2, device="cuda", requires_grad=True)
            (3 * x).sum().backward()
            print(x.grad)
    """
    assert run(python(source)).stdout.endswith("tensor([3., 3.], device='cuda:1')\n")


@pytest.mark.parametrize("chosen", [{}, {"OMP_WAIT_POLICY": "passive"}])
def test_openmp_is_tuned_unless_the_user_has_and_children_do_not_inherit_it(chosen):
    source = """
        import os, torch
        print(os.environ.get("OMP_WAIT_POLICY"), os.environ.get("GOMP_SPINCOUNT"))
        print(os.path.exists(os.path.join(torch.__path__[0], "lib/libgomp.so.1")))
    """
    done = run([*GHOSTGPU, "run", "--", *python(source)], OMP_DISPLAY_ENV="true", **chosen)
    *inherited, brings_gnu = done.stdout.split()
    assert inherited == [str(chosen.get("OMP_WAIT_POLICY")), "None"]
    assert ("WAIT_POLICY = 'ACTIVE'" in done.stderr) == (brings_gnu == "True" and not chosen)


def test_importing_the_package_changes_nothing():
    source = "import os, sys, ghostgpu; assert 'torch' not in sys.modules and 'GHOSTGPU_GPUS' not in os.environ"
    assert not run(python(source)).stderr


@pytest.fixture
def fake_torch(tmp_path):
    def make(version, source=""):
        (tmp_path / "torch").mkdir()
        (tmp_path / "torch/__init__.py").write_text(source)
        (tmp_path / "torch/version.py").write_text(f"__version__ = '{version}'\n")
        return tmp_path

    return make


def test_a_missing_torch_says_how_to_get_one():
    source = "import sys, ghostgpu; sys.path.clear(); ghostgpu.enable()"
    preloaded = "import ghostgpu._build; " + source
    assert "pip install torch" in run(python(preloaded), status=1).stderr


def test_an_old_torch_is_refused(fake_torch):
    done = run([*GHOSTGPU, "demo"], status=1, PYTHONPATH=fake_torch("2.9.1+cpu"))
    assert "PyTorch 2.9.1+cpu is too old" in done.stderr
    assert "Traceback" not in done.stderr


def test_real_cuda_in_use_is_refused(fake_torch):
    folder = fake_torch("2.10.0", "class cuda:\n    is_initialized = lambda: True")
    done = run(python("import torch, ghostgpu; ghostgpu.enable()"), status=1, PYTHONPATH=folder)
    assert "real CUDA is already initialised" in done.stderr


def test_a_home_that_cannot_be_written_says_what_to_set(tmp_path):
    (tmp_path / "home").touch()
    done = run(
        [*GHOSTGPU, "demo"], status=1, HOME=tmp_path / "home", XDG_CACHE_HOME="", GHOSTGPU_CACHE=""
    )
    assert "Set GHOSTGPU_CACHE" in done.stderr


def test_a_cache_that_others_can_write_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    assert "another user could write" in run(BUILD, status=1, GHOSTGPU_CACHE=tmp_path).stderr


@pytest.fixture
def compiler(tmp_path):
    """Writes its output slowly, and logs each link. It waits while the file `hold` exists."""
    script = tmp_path / "compiler.py"
    script.write_text(
        "import os, sys, time\n"
        "here = os.path.dirname(__file__)\n"
        "with open(sys.argv[sys.argv.index('-o') + 1], 'w') as out:\n"
        "    print('half', end='', file=out, flush=True)\n"
        "    if '-shared' in sys.argv:\n"
        "        print('link', file=open(here + '/log', 'a'), flush=True)\n"
        "        while os.path.exists(here + '/hold'): time.sleep(0.02)\n"
        "    out.write(' whole')\n"
    )
    return {"CXX": f"{sys.executable} {script}", "GHOSTGPU_CACHE": tmp_path / "cache"}


def wait_for(path):
    deadline = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_parallel_first_runs_build_once(compiler, tmp_path):
    (tmp_path / "hold").touch()
    first = start(BUILD, **compiler)
    wait_for(tmp_path / "log")
    second = start(BUILD, **compiler)
    assert "waiting for another process" in second.stderr.readline()
    (tmp_path / "hold").unlink()
    built, waited = finish(first), finish(second)
    assert "building the bridge" in built.stderr
    assert built.stdout == waited.stdout
    assert (tmp_path / "log").read_text() == "link\n"


def test_a_killed_build_leaves_a_sound_cache(compiler, tmp_path):
    (tmp_path / "hold").touch()
    killed = start(BUILD, **compiler)
    wait_for(tmp_path / "log")
    os.kill(killed.pid, signal.SIGKILL)
    finish(killed, -signal.SIGKILL)
    assert not list((tmp_path / "cache").glob("*.so"))
    (tmp_path / "hold").unlink()
    with open(run(BUILD, **compiler).stdout.strip()) as library:
        assert library.read() == "half whole"
    assert not list((tmp_path / "cache").glob("*.build-*"))


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_build_shows_that_it_goes_on(tmp_path, on_terminal):
    source = f"""
        import sys
        from ghostgpu import _build, _text
        sys.stderr.isatty = lambda: {on_terminal}
        _text.Progress._LOG_SECONDS = 1
        _build.kineto_plugin()
    """
    slow = "sh -c 'sleep 2.5; exit 1'"
    environment = plain_environment(CXX=slow, GHOSTGPU_CACHE=tmp_path)
    said = subprocess.run(python(source), env=environment, capture_output=True).stderr
    assert b" s, compiled 0 of 1 parts" + (b"\r" if on_terminal else b"\n") in said
    assert (b"  \rTraceback" in said) == on_terminal


def test_a_failing_compiler_is_quoted(tmp_path):
    failing = f"{sys.executable} -c 'raise SystemExit(\"error: no such header\")'"
    done = run([*GHOSTGPU, "demo"], status=1, CXX=failing, GHOSTGPU_CACHE=tmp_path)
    assert "error: no such header" in done.stderr
    assert not list(tmp_path.glob("*.so"))
