"""Every way of saving, in a dry run over the files of a real one."""

import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
from overlay.snapshots import added, snapshot
from processes import GHOSTGPU, HOST_PEAK, emulated, python, run

# Each writes `weights` to `name`.
WAYS = """
import gzip, io, os, pickle, shutil, sqlite3, subprocess, tarfile, tempfile
from importlib.util import find_spec
import numpy
from safetensors.torch import load_file, save_file

def through(opened):
    with opened as file:
        torch.save(weights(), file)

def by_bytes(name):
    torch.save(weights(), buffer := io.BytesIO())
    with open(name, "wb") as file:
        file.write(buffer.getvalue())

def by_replacing(name):
    torch.save(weights(), "partial")
    os.replace("partial", name)

def by_moving(name):
    with tempfile.TemporaryDirectory() as folder:
        torch.save(weights(), f"{folder}/partial")
        shutil.move(f"{folder}/partial", name)

def by_map(name):
    mapped = numpy.memmap(name, "float32", "w+", shape=(1024, 1024))
    mapped[:] = weights().cpu().numpy()

def by_tar(name):
    torch.save(weights(), "part")
    with tarfile.open(name, "w:xz") as archive:
        archive.add("part")
    os.remove("part")

def by_sqlite(name):
    open(name, "w").close()
    with sqlite3.connect(name) as database:
        database.execute("create table t (w)")
        database.execute("insert into t values (?)", [weights().cpu().numpy().tobytes()])

def by_shell(name):
    torch.save(weights(), "part")
    subprocess.run(f"gzip part && mv part.gz {name}", shell=True, check=True)

def by_hdf5(name):
    import h5py
    with h5py.File(name, "w") as file:
        file["weights"] = weights().cpu().numpy()

model = torch.nn.Linear(1024, 1024).cuda()
weights = lambda: model.weight.detach() * 2
ways = {
    "plain.pt": lambda name: torch.save(model.state_dict(), name),
    "small.pt": lambda name: torch.save(weights()[0, :4].clone(), name),
    "legacy.pt": lambda name: torch.save(model, name, _use_new_zipfile_serialization=False),
    "no suffix": lambda name: through(open(name, "wb")),
    "model.pt.gz": lambda name: through(gzip.open(name, "wb")),
    "bytes.ckpt": by_bytes,
    "replaced.pt": by_replacing,
    "moved.pt": by_moving,
    "model.safetensors": lambda name: save_file(model.state_dict(), name),
    "weights.npy": lambda name: numpy.save(name, weights().cpu().numpy()),
    "weights.npz": lambda name: numpy.savez_compressed(name, w=weights().cpu().numpy()),
    "model.pkl": lambda name: open(name, "wb").write(pickle.dumps(model)),
    "mapped.dat": by_map,
    "model.tar.xz": by_tar,
    "shell.gz": by_shell,
    "program.pt2": lambda name: torch.export.save(
        torch.export.export(model, (torch.ones(1024, device="cuda"),)), name
    ),
    "store.db": by_sqlite,
}
if find_spec("h5py"):
    ways["weights.h5"] = by_hdf5
if find_spec("joblib"):
    import joblib
    ways["weights.joblib"] = lambda name: joblib.dump(weights().cpu().numpy(), name, compress=3)
"""


def dry(source, *options, **env):
    return emulated(source, "--dry", *options, **env)


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    emulated(f"import os; os.chdir({str(folder)!r})\n{WAYS}\n[ways[name](name) for name in ways]")
    return folder


@pytest.mark.parametrize("refusing", ["nothing", "namespaces"])
def test_old_files_stay_and_new_checkpoints_do_not_appear(real_run, monkeypatch, refusing):
    monkeypatch.chdir(real_run)
    before = snapshot(real_run)
    rest = """
        for name, write in ways.items():
            write(name)
            write(f"new-{name}".replace(" ", "-"))
        assert torch.load("plain.pt")["weight"].shape == load_file("model.safetensors")["weight"].shape
    """
    source = f"import torch\n{WAYS}\n{textwrap.dedent(rest)}"
    restricted = [sys.executable, Path(__file__).with_name("restricted.py"), refusing]
    done = run([*restricted, *GHOSTGPU, "run", "--dry", "--", *python(source)])
    assert len(before) >= 17
    assert not [name for name in before if name.startswith("new-")]
    assert added(real_run, before) == []
    assert len(done.stderr[done.stderr.index("held these back") :].splitlines()) == 10


def test_ordinary_files_appear_and_folders_for_checkpoints_do_not(here):
    source = """
        import json, os, numpy, PIL.Image
        from pathlib import Path
        def write(name, text="{}"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        write("out/args.json")
        os.mkdir("only-weights")
        numpy.save("tokens.npy", numpy.zeros(1 << 20))
        torch.save(torch.ones(2), "step-1.pt")  # real, but a later run would resume from it

        model = torch.nn.Linear(1024, 1024).cuda()
        model(torch.ones(1024, device="cuda")).sum().backward()
        torch.optim.SGD(model.parameters()).step()
        for folder in "out/checkpoint-1", "out/final", "late", "pipeline/unet":
            write(f"{folder}/config.json")
        for folder in "out", "out/checkpoint-1", "out/final", "late", "pipeline/unet", "only-weights":
            torch.save(model, f"{folder}/model.pt")
        write("pipeline/model_index.json")
        write("late/metrics.json")
        write("eval/checkpoint-9/results.json")
        write("out/latest", "checkpoint-1")
        write("out/adapter_config.json")
        write("out/DONE", "")
        os.symlink("checkpoint-1", "out/newest")
        os.symlink("args.json", "out/settings.json")
        torch.save(torch.arange(4096, device="cuda"), "real.pt")
        numpy.save("counts.npy", numpy.arange(3))
        os.makedirs("samples/epoch_1")
        PIL.Image.effect_noise((99, 99), 9).save("samples/epoch_1/a.png")
    """
    assert "may be off" not in dry(source).stderr
    assert sorted(
        str(path) for path in Path().rglob("*") if path.is_symlink() or path.is_file()
    ) == [
        "counts.npy",
        "eval/checkpoint-9/results.json",
        "late/config.json",
        "late/metrics.json",
        "out/args.json",
        "out/settings.json",
        "real.pt",
        "samples/epoch_1/a.png",
        "tokens.npy",
    ]
    assert [path for path in Path().rglob("*") if path.is_dir() and not os.listdir(path)] == []


def test_skipped_weights_cost_neither_disk_nor_memory_and_can_be_loaded(here):
    source = f"""
        import io, json, os, shutil, numpy
        from safetensors.torch import load_file, save_file
        state = {{f"w{{i}}": torch.ones(1 << 28, device="cuda") for i in range(8)}}
        state["step"] = torch.arange(5, device="cuda", dtype=torch.int16)
        torch.save(state, "a.pt")
        with open("b.pt", "wb") as file:
            torch.save(state, file)
        save_file(state, "c.safetensors", {{"format": "pt"}})
        for loaded in *(torch.load(name, mmap=True) for name in ("a.pt", "b.pt")), load_file("c.safetensors"):
            assert loaded["step"].tolist() == [0, 1, 2, 3, 4] and loaded["w7"].shape == (1 << 28,)
        assert {HOST_PEAK} < 2 << 30

        for _ in range(3):  # so that the heap hands out memory that has been used
            numpy.ones(24 << 20, "uint8")
        numpy.save("d.npy", state["w0"][: 4 << 20].cpu().numpy())
        torch.save(state["w0"][: 32 << 20].clone(), buffer := io.BytesIO())
        open("e.ckpt", "wb").write(buffer.getvalue())
        assert open("e.ckpt", "rb").read() == buffer.getvalue()
        shutil.copy("e.ckpt", "f.ckpt")
        print(json.dumps({{name: os.stat(name)[6] // (os.stat(name).st_blocks * 512) for name in os.listdir()}}))
    """
    ratios = json.loads(dry(source).stdout)
    assert len(ratios) == 6 and min(ratios.values()) > 100, ratios
    assert os.listdir() == []


def test_unreal_weights_where_writing_is_free(here, tmp_path):
    source = f"""
        import os, shutil
        os.makedirs("{tmp_path}/out/checkpoint-3")
        for name in "mine.pt", "{tmp_path}/out/checkpoint-3/model.pt":
            torch.save(torch.ones(1 << 20, device="cuda"), name)
        shutil.copy("mine.pt", "{tmp_path}/out/best.pth.tar")
    """
    done = dry(source, "--writable", "mine.pt")
    assert os.listdir() == ["mine.pt"] and os.listdir(tmp_path / "out") == []
    assert "weights that are not real\nghostgpu:   saved         mine.pt" in done.stderr


def test_our_own_files_are_replaced(here):
    for name in "page [1].html", "trace.json":
        Path(name).write_text("old")
    dry("torch.ones(1, device='cuda')", "--report", "page [1].html", "--trace", "trace.json")
    assert [len(path.read_text()) > 99 for path in here.iterdir()] == [True, True]
