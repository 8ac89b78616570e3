"""Builds of PyTorch that have an accelerator of their own, and protection on a Mac."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from ghostgpu import _build
from ghostgpu._measuring import protection
from ghostgpu._measuring.request import Request
from processes import GHOSTGPU, python, run

PRETENDING = """
#include <ATen/detail/HPUHooksInterface.h>
#include <ATen/detail/MPSHooksInterface.h>
#include <ATen/detail/XPUHooksInterface.h>

template <class Hooks>
struct Built : Hooks {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  virtual bool hasMPS() const { return true; }
};
template <class Hooks>
void pretend(const Hooks& hooks) { new (const_cast<Hooks*>(&hooks)) Built<Hooks>; }

extern "C" void mps() { pretend(at::detail::getMPSHooks()); }
extern "C" void xpu() { pretend(at::detail::getXPUHooks()); }
extern "C" void hpu() { pretend(at::detail::getHPUHooks()); }
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, torch = tmp_path_factory.mktemp("hooks"), _build.find_torch().folder
    (folder / "hooks.cpp").write_text(PRETENDING)
    includes = [f"-I{torch}/include", f"-I{sys.prefix}/include"]
    libraries = [f"-L{torch}/lib", f"-L{sys.prefix}/lib", "-ltorch_cpu", "-lc10"]
    command = ["c++", "-std=c++20", "-shared", "-fPIC", *includes, "hooks.cpp", *libraries]
    subprocess.run([*command, "-o", "hooks.so"], cwd=folder, check=True)
    return folder / "hooks.so"


@pytest.mark.parametrize("kind", ["mps", "xpu", "hpu"])
def test_the_other_accelerator_is_hidden_and_training_works(library, kind):
    source = f"""
        import ctypes, torch, ghostgpu
        ctypes.CDLL({str(library)!r}).{kind}()
        torch._C._has_mps, torch._C._has_xpu = {kind == "mps"}, {kind == "xpu"}
        assert torch.backends.mps.is_available() == {kind == "mps"}
        ghostgpu.enable()
        assert not (torch.backends.mps.is_available() or torch.backends.mps.is_built())
        assert not (torch.mps.is_available() or torch.xpu.is_available())
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 4).cuda()
        optimizer = torch.optim.Adam(model.parameters())
        model(torch.ones(4).pin_memory().cuda()).sum().backward()
        optimizer.step()
        print(torch.accelerator.current_accelerator().type, torch.get_device_module().__name__)
    """
    assert run(python(source)).stdout == "cuda torch.cuda\n"


def test_the_sandbox_profile_for_a_mac(tmp_path, monkeypatch, capsys):
    """It is read here as sandbox-exec would: the last rule that matches counts."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(protection, "OVERLAY", tmp_path / "missing")
    for name in 'old") (allow', "mine":
        os.mkdir(name)
    program, _, profile, *parameters, last = protection.protected(["true"], Request(), ["mine"])
    assert (program, last) == ("/usr/bin/sandbox-exec", "true")
    assert "will fail" in capsys.readouterr().err
    values = dict(word[2:].split("=", 1) for word in parameters)
    rules = re.findall(r'\((\w+) file-write\* \((\w+) \(param "(\w+)"\)\)\)', profile)
    assert len(rules) == len(values)

    def allows(path):
        path = tmp_path / path
        return [
            verdict == "allow"
            for verdict, scope, name in [("deny", "subpath", None), *rules]
            if (path.is_relative_to if scope == "subpath" else path.__eq__)(
                Path(values.get(name, "/"))
            )
        ][-1]

    assert all(map(allows, ["new/a", "mine/a", "/dev/null", os.path.realpath("/tmp/a")]))
    assert not any(map(allows, [".", 'old") (allow/a', "/data/a", os.path.expanduser("~/a")]))


def test_a_macs_sandbox_hands_on_the_loaders_variables(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(protection, "OVERLAY", tmp_path / "missing")
    with monkeypatch.context() as given:
        given.setenv("DYLD_LIBRARY_PATH", "/my lib")
        words = protection.protected(python("import os; print(os.environ)"), Request(), [])
    inner = [word for word in words[3:] if not word.startswith("-DP")]
    assert "'DYLD_LIBRARY_PATH': '/my lib'" in run(inner).stdout


def test_a_rocm_build_is_refused_with_the_way_round(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/version.py").write_text(
        "__version__ = '2.10.0+rocm7.0'\ncuda: Optional[str] = None\nhip: Optional[str] = '7.0.5'\n"
    )
    done = run([*GHOSTGPU, "run", "-m", "this"], 1, PYTHONPATH=tmp_path)
    assert "ROCm build" in done.stderr and "Install a CPU or a CUDA build" in done.stderr
