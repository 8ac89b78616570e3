"""Do random things to the files below the working folder, and print what the program sees.

usage: wander.py SEED STEPS
"""

import errno
import mmap
import os
import random
import shutil
import stat
import sys

NAMES = ["a", "b", "c", "free", "x.log"]
TOP = os.getcwd()


def plant(top, seed):
    """Make a tree for it to start from."""
    chance = random.Random(seed)

    def fill(folder, depth):
        for name in NAMES:
            path, kind = os.path.join(folder, name), chance.choice("ffdddl-")
            if (kind == "d" and depth < 2) or (name == "free" and not depth):
                os.mkdir(path)
                fill(path, depth + 1)
            elif kind == "l":
                os.symlink(chance.choice(NAMES) + chance.choice(["", "/a", "/../b"]), path)
            elif kind != "-":
                with open(path, "w") as file:
                    file.write(f"{name} at depth {depth}")

    os.makedirs(top)
    fill(top, 0)


def describe(path):
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path)
    if stat.S_ISREG(status.st_mode):
        with open(path) as file:
            return oct(status.st_mode), file.read(), status.st_mtime == 1234
    with os.scandir(path) as entries:
        inside = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)
    return oct(status.st_mode), [(*each, describe(f"{path}/{each[0]}")) for each in inside]


def write(path, flags, text, folder=None):
    file = os.open(path, flags, 0o644, dir_fd=folder)
    try:
        return os.write(file, text.encode())
    finally:
        os.close(file)


def through_map(path):
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"M"


def through_descriptor(path, action):
    file = os.open(path, os.O_RDONLY)
    try:
        return action(file)
    finally:
        os.close(file)


def from_inside(path, action):
    os.chdir(path)
    try:
        return os.path.relpath(os.getcwd(), TOP), action()
    finally:
        os.chdir(TOP)


def wander(seed, steps):
    chance = random.Random(seed)

    def name():
        return chance.choice(NAMES)

    def path():
        parts = [name() for _ in range(chance.choice([1, 1, 2, 2, 3]))]
        if len(parts) > 1 and chance.random() < 0.1:
            parts[1:1] = chance.choice([["."], ["..", name()]])
        return chance.choice(["", "", TOP + "/"]) + "/".join(parts) + "/" * (chance.random() < 0.05)

    def flags():
        extra = [os.O_CREAT, os.O_CREAT, os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_NOFOLLOW]
        return os.O_WRONLY | sum(set(chance.sample(extra, 2)))

    actions = {
        "write": lambda p: write(p, flags(), f"step {step}"),
        "write_at": lambda p: through_descriptor(p, lambda d: write(name(), flags(), "at", d)),
        "write_in": lambda p: from_inside(p, lambda: write(name(), flags(), "in")),
        "map": through_map,
        "truncate": lambda p: os.truncate(p, chance.choice([0, 3])),
        "mkdir": os.mkdir,
        "mkdir_again": os.mkdir,
        "rmdir": os.rmdir,
        "unlink": os.unlink,
        "unlink_at": lambda p: through_descriptor(p, lambda d: os.unlink(name(), dir_fd=d)),
        "rmtree": lambda p: chance.random() < 0.3 and shutil.rmtree(os.path.normpath(p)),
        "rename": lambda p: os.rename(p, path()),
        "rename_again": lambda p: os.rename(p, path()),
        "rename_in": lambda p: from_inside(p, lambda: os.rename(name(), name())),
        "symlink": lambda p: os.symlink(name() + chance.choice(["", "/b"]), p),
        "chmod": lambda p: os.chmod(p, chance.choice([0o700, 0o755])),
        "fchmod": lambda p: through_descriptor(p, lambda d: os.fchmod(d, 0o750)),
        "utime": lambda p: os.utime(p, (1234, 1234)),
        "describe": describe,
        "access": lambda p: os.access(p, os.R_OK),
        "realpath": lambda p: through_descriptor(
            p, lambda d: os.path.relpath(os.readlink(f"/proc/self/fd/{d}"), TOP)
        ),
    }
    for step in range(steps):
        action, where = chance.choice(list(actions)), path()
        try:
            result = actions[action](where)
        except ValueError:
            result = "empty"
        except OSError as error:
            # Which of two faults is named, when one is a last slash, varies with the kernel.
            names = str(error.filename), str(error.filename2)
            has_slash = any(each.endswith("/") for each in names)
            result = "refused" if has_slash else errno.errorcode.get(error.errno)
        print(step, action, where.replace(TOP, ""), result)
    print(describe("."))


if __name__ == "__main__":
    wander(*map(int, sys.argv[1:]))
