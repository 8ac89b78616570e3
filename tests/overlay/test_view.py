"""What a program sees of the files in a dry run, and what is left of them. None needs PyTorch."""

import ctypes
import os
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from overlay.snapshots import added, snapshot
from overlay.wander import plant
from processes import GHOSTGPU, finish, python, run, start

FOLDER = Path(__file__).parent


def dry(*command, options=(), refusing=None):
    restricted = [sys.executable, FOLDER / "restricted.py", refusing] if refusing else []
    return [*restricted, *GHOSTGPU, "run", "--dry", *options, "--", *command]


def shell(script, status=0, **how):
    return run(dry("sh", "-ec", script, **how), status)


def old_files(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"old {name}\n")
    return snapshot(folder)


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_see_what_they_would_without_it(tmp_path, monkeypatch, request, seed):
    command = [sys.executable, "-IS", FOLDER / "wander.py", str(seed), "500"]
    plant(tmp_path / "plain", seed)
    monkeypatch.chdir(tmp_path / "plain")
    wanted = run(command).stdout

    here, is_mixed = tmp_path / "dry", seed % 3 > 0
    plant(here, seed)
    monkeypatch.chdir(here)
    before = {k: v for k, v in snapshot(here).items() if not (is_mixed and k.startswith("free"))}
    options = ["--writable", "free"] if seed % 3 == 1 else []
    places = {"TMP": here / "free"} if seed % 3 == 2 else {}
    if seed % 2:  # the stage is on another file system
        places["GHOSTGPU_CACHE"] = tempfile.mkdtemp(dir="/dev/shm")
        request.addfinalizer(lambda: shutil.rmtree(places["GHOSTGPU_CACHE"], ignore_errors=True))
    got = run(dry(*command, options=options), **places).stdout
    assert got.splitlines() == wanted.splitlines()
    added(here, before)


def test_shell_tools_and_the_list_at_the_end(here):
    before = old_files(here, "model.pt", "notes.txt", "out/a/b.txt", "keep/c.txt", "odd\nname")
    done = shell("""
        echo more >> notes.txt; cat notes.txt
        mv out out.old; echo new > out.old/a/d.txt; ls out.old/a; (cd out.old/a; pwd -P)
        ln model.pt second.pt; echo other > second.pt; cat model.pt
        sed -i s/old/new/ keep/c.txt; cat keep/c.txt
        tar cf - keep | (mkdir copy; cd copy; tar xf -); find copy -type f
        rm -r model.pt odd*; ls
        printf '#!/bin/sh\\necho ran' > new.sh; chmod +x new.sh; ./new.sh
    """)
    assert done.stdout.split("\n") == [
        *("old notes.txt", "more", "b.txt", "d.txt", str(here / "out.old/a"), "old model.pt"),
        *("new keep/c.txt", "copy/keep/c.txt", "copy", "keep", "notes.txt", "out.old"),
        *("second.pt", "ran", ""),
    ]
    assert added(here, before) == ["copy", "copy/keep", "copy/keep/c.txt", "new.sh", "second.pt"]
    assert [line.split(None, 1)[1] for line in done.stderr.splitlines()[1:]] == [
        "the dry run held these back. --writable PATH lets a program write there",
        "not changed   keep/c.txt",
        "not changed   notes.txt",
        "not removed   model.pt",
        "not removed   odd?name",
        "not removed   out/",
        "not created   out.old/",
    ]


def test_a_run_that_changes_nothing_lists_nothing(here):
    before = old_files(here, "data.db")
    done = run(dry(*python("open('data.db', 'r+b').read(); open('new.txt', 'w').write('x')")))
    assert added(here, before) == ["new.txt"]
    assert "held" not in done.stderr


def test_what_stays_writable(here, tmp_path):
    before = old_files(here, "model.pt", "mine/a.txt", "inherited.txt", "hub/model.pt")
    old_files(tmp_path, "scratch/a.txt", "run/checkpoint-5/model.pt", "run/metrics.json")
    os.link("model.pt", tmp_path / "scratch/linked")
    os.symlink(here / "model.pt", tmp_path / "scratch/symbolic")
    before["model.pt"] = snapshot(here)["model.pt"]
    script = """
        for name in mine/a.txt hub/model.pt ../scratch/* ../run/*.json ../run/*/* /dev/null /dev/fd/3
        do echo new > $name; done
    """
    opening = ["sh", "-c", 'exec "$@" 3>>inherited.txt', "sh"]
    run([*opening, *dry("sh", "-ec", script, options=["--writable=mine"])], HF_HUB_CACHE="hub")
    changed = [path for path in tmp_path.rglob("*.*") if path.read_text() == "new\n"]
    assert sorted(str(path.relative_to(tmp_path)) for path in changed) == [
        "scratch/a.txt",
        "work/hub/model.pt",
        "work/inherited.txt",
        "work/mine/a.txt",
    ]
    assert snapshot(here)["model.pt"] == before["model.pt"]


def test_what_was_moved_out_of_a_temporary_folder_outlasts_that(here, tmp_path):
    old_files(tmp_path, "scratch/a.txt")
    done = shell("mv ../scratch/a.txt .; mv ../scratch ../other; rm -r ../other; cat a.txt")
    assert done.stdout == (tmp_path / "scratch/a.txt").read_text()


def test_imports_are_not_slowed_down_by_stale_bytecode(here):
    (here / "module.py").write_text("a = 1")
    run(python("import module"), PYTHONDONTWRITEBYTECODE="")
    (here / "module.py").write_text("a = 22")
    source = """
        def filters():
            return [line for line in open("/proc/self/status") if "Seccomp" in line]
        before = filters()
        import module
        print(module.a, filters() == before)
    """
    assert run(dry(*python(source)), PYTHONDONTWRITEBYTECODE="").stdout == "22 True\n"


def test_a_folder_above_ours_is_not_really_moved(here, tmp_path):
    before = old_files(here, "model.pt")
    done = shell(f"mv {tmp_path} {tmp_path}-moved; cat {tmp_path}-moved/work/model.pt")
    assert done.stdout == "old model.pt\n"
    assert added(here, before) == []


def test_threads_that_were_waiting_see_the_first_change(here):
    before = old_files(here, "old.txt")
    source = """
        import os, subprocess, threading
        child = subprocess.Popen("read line; cat old.txt", shell=True, stdin=subprocess.PIPE)
        go, seen = threading.Event(), []
        def look():
            go.wait()
            seen.append(open("old.txt").read())
        threads = [threading.Thread(target=look) for _ in range(8)]
        [thread.start() for thread in threads]
        with open("old.txt", "w") as file:
            file.write("new")
        go.set()
        [thread.join() for thread in threads]
        child.communicate(b"go\\n")
        print(set(seen))
    """
    assert run(dry(*python(source))).stdout == "new{'new'}\n"
    assert added(here, before) == []


def test_large_folders_modules_and_sockets(here):
    before = old_files(here, *(f"many/old-{i:04}" for i in range(2500)), "module.py")
    source = """
        import os, shutil, socket
        for i in range(2500):
            open(f"many/new-{i:04}", "w").close()
            if i > 9:
                os.remove(f"many/old-{i:04}")
        names = os.listdir("many")
        print(len(names), len(set(names)))
        shutil.rmtree("many")
        open("made.py", "w").write("print('imported')")
        import made
        with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
            server.bind("line")
            server.listen()
            client.connect("line")
    """
    done = run(dry(*python(source)), PYTHONDONTWRITEBYTECODE=1)
    assert done.stdout == "2510 2510\nimported\n"
    assert added(here, before) == ["made.py"]


def test_an_old_database_does_not_get_the_journal_of_a_killed_run(here):
    opening = "import os, sqlite3; c = sqlite3.connect('s.db', isolation_level=None); c.execute"
    run(python(f"{opening}('pragma journal_mode=wal'); c.execute('create table t(a)'); c.close()"))
    before = snapshot(here)
    run(dry(*python(f"{opening}('drop table t'); os._exit(0)")))
    assert added(here, before) == []


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_old_repository_gets_nothing_and_a_new_one_all(here):
    commit = "git add .; git -c user.name=a -c user.email=a@example.com commit -qm a"
    run(["sh", "-ec", f"git init -q; echo > a; {commit}"])
    before = snapshot(here)
    done = shell(f"echo 2 > a; {commit}; git tag t; git log --oneline | wc -l; git clone -q . new")
    assert done.stdout.strip() == "2" and "not changed   .git/\n" in done.stderr
    assert all(name.startswith("new") for name in added(here, before))
    run(["git", "-C", "new", "fsck"])


@pytest.mark.parametrize("path", ["", "out/*.json", "a,b", "train.py"])
def test_a_path_that_cannot_be_meant_is_refused(here, path):
    assert "--writable" in run(dry("true", options=["--writable", path]), 2).stderr


def supervisors(folder):
    """The fields are read by process_iter, which allows for a process that ends meanwhile."""
    return [
        each
        for each in psutil.process_iter(["name", "cwd"])
        if "ghostgpu-overl" in each.info["name"] and each.info["cwd"] == str(folder)
    ]


def test_a_log_can_be_watched_and_signals_are_the_programs(here):
    process = start(dry("sh", "-c", "echo 1 > train.log; echo 2 > result.txt; echo; exec sleep 99"))
    process.stdout.readline()
    assert os.listdir() == ["train.log"]
    process.send_signal(signal.SIGSTOP)
    assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
    process.send_signal(signal.SIGCONT)
    process.terminate()
    finish(process, -signal.SIGTERM)
    assert sorted(os.listdir()) == ["result.txt", "train.log"]


def test_killing_the_overlay_ends_the_program_and_loses_nothing(here, tmp_path):
    before, cache = old_files(here, "model.pt"), tmp_path / "cache"
    script = "echo new > model.pt; echo; sleep 99; rm model.pt"
    process = start(dry("sh", "-c", script), GHOSTGPU_CACHE=cache)
    process.stdout.readline()
    (supervisor,) = supervisors(here)
    supervisor.kill()
    finish(process, -signal.SIGKILL)
    assert added(here, before) == []
    (left,) = cache.glob("stage-*")
    os.utime(left, (0, 0))
    run(dry("true"), GHOSTGPU_CACHE=cache)
    assert not left.exists()


def test_a_process_that_outlives_the_program_is_still_held(here):
    before = old_files(here, "model.pt")
    shell("(sleep 1; rm model.pt; echo late > late.txt) >/dev/null 2>&1 &")
    while supervisors(here):
        time.sleep(0.05)
    assert added(here, before) == ["late.txt"]


def test_a_dry_run_inside_another(here):
    before = old_files(here, "model.pt")
    run(dry(*dry("sh", "-c", "rm model.pt; echo > new.txt")))
    assert added(here, before) == ["new.txt"]


def has_landlock():
    return ctypes.CDLL(None).syscall(444, None, ctypes.c_size_t(0), 1) >= 3


@pytest.mark.skipif(not has_landlock(), reason="this kernel has no Landlock")
def test_without_tracing_writes_are_refused_and_that_is_said_first(here):
    before = old_files(here, "model.pt", "out/a.txt")
    script = """
        echo started >&2
        for try in 'echo > model.pt' 'rm model.pt' 'mv out x' 'rm -r out' 'echo > new'
        do sh -c "$try" 2>/dev/null || echo refused; done
        echo > $(mktemp); echo > mine/b.txt
    """
    done = shell(script, options=["--writable", "mine"], refusing="ptrace")
    assert done.stdout == "refused\n" * 5
    assert done.stderr.index("will fail") < done.stderr.index("started")
    assert added(here, before) == ["mine", "mine/b.txt"]


def test_without_any_protection_it_does_not_start(here):
    before = old_files(here, "model.pt")
    done = shell("rm model.pt", 1, refusing="ptrace,landlock")
    assert "cannot be protected here" in done.stderr and "--writable /" in done.stderr
    assert added(here, before) == []
    shell("rm model.pt", options=["--writable", "/"], refusing="ptrace,landlock")
    assert os.listdir() == []
