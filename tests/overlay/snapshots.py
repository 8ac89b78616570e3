"""What is in a folder, to the last attribute."""

import os
from pathlib import Path


def snapshot(folder):
    found = {}
    for path in Path(folder).rglob("*"):
        status = path.lstat()
        found[str(path.relative_to(folder))] = (
            (status.st_ino, status.st_mode)
            if path.is_dir() and not path.is_symlink()
            else (
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
                *(status.st_ino, status.st_mode, status.st_nlink, status.st_mtime_ns),
                status.st_ctime_ns,
            )
        )
    return found


def added(folder, before):
    """Check that all that was there is as it was, and return the new names."""
    after = snapshot(folder)
    assert [name for name in before if after.get(name) != before[name]] == []
    return sorted(after.keys() - before.keys())
