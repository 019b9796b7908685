"""The folder that a file entry plays one episode in, and how much of the disk it takes."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from agents.tournament.limits import DISK_BYTES, MachineFault

ENTRY_FOLDER = "entry"  # its working folder, with its own files
TEMPORARY_FOLDER = "scratch"
LEAST_FILE_BYTES = 4096  # so that empty files count too
STAT_BLOCK_BYTES = 512


class Scratch:
    """Holds a copy of exactly the files that are stored for the entry. Raises MachineFault if they do not fit."""

    def __init__(self, files: Mapping[str, bytes], parent: str | None) -> None:
        try:
            self._folder = tempfile.TemporaryDirectory(prefix="entry-", dir=parent, ignore_cleanup_errors=True)
            self.path = Path(self._folder.name)
            (self.path / TEMPORARY_FOLDER).mkdir()
            for name, content in files.items():
                (self.path / ENTRY_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
                (self.path / ENTRY_FOLDER / name).write_bytes(content)
        except OSError as error:
            raise MachineFault(f"{tempfile.gettempdir()}: {error.strerror}; TMPDIR names another folder") from None
        self._most_bytes = DISK_BYTES + sum(map(len, files.values()))

    def is_over_quota(self, deleted_open_files: Iterable[os.stat_result]) -> bool:
        """Whether the entry takes more than its share of the disk, or has hidden some of what it takes."""
        used_bytes = sum(map(_size_bytes, deleted_open_files))
        folders = [str(self.path)]
        try:
            while folders and used_bytes <= self._most_bytes:
                with os.scandir(folders.pop()) as listing:
                    for item in listing:
                        used_bytes += _size_bytes(item.stat(follow_symlinks=False))
                        if item.is_dir(follow_symlinks=False):
                            folders.append(item.path)
        except FileNotFoundError:  # it is at work there, and is measured again when its turn ends
            return False
        except OSError:
            return True
        return used_bytes > self._most_bytes

    def disk_has_room(self) -> bool:
        """Whether the disk could still give an entry its whole quota."""
        return shutil.disk_usage(self.path).free >= DISK_BYTES

    def remove(self) -> None:
        """With all that the entry wrote."""
        try:
            self._folder.cleanup()
        except RecursionError:  # folders nested a thousand deep must not stop the tournament
            return


def _size_bytes(status: os.stat_result) -> int:
    return max(status.st_size, getattr(status, "st_blocks", 0) * STAT_BLOCK_BYTES, LEAST_FILE_BYTES)
