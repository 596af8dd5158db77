"""File contents by digest, shared by all of a user's projects."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from mdos.record.entries import Manifest, content_of, in_git, size_of
from mdos.record.errors import MdosError

FORMAT = 1
MAX_FILE_BYTES = 64 << 20
MAX_COPIED_BYTES = 4 << 30
MAX_TEXT_BYTES = 1 << 20
LINKED, UNKEPT = "linked-", "unkept-"


class Store:
    """Writes to the first of `vaults`, and reads from any.

    A file above MAX_FILE_BYTES, and any file once a process has copied MAX_COPIED_BYTES, is kept
    by a hard link, which outlasts a deletion but not an edit in place. A repository's packs are
    copied whatever their size.
    """

    def __init__(self, vaults: Sequence[Path]) -> None:
        self.vault = vaults[0]
        self._folders = [f"{vault}/objects" for vault in dict.fromkeys(vaults)]
        self._copied = 0

    def keep(self, path: str, found: os.stat_result) -> str:
        """Keep a regular file's content, and return its digest."""
        identity = f"{found.st_size}-{found.st_mtime_ns}-{found.st_ino}"
        too_large = found.st_size > MAX_FILE_BYTES and not in_git(path)
        if too_large or self._copied + found.st_size > MAX_COPIED_BYTES:
            try:
                with suppress(FileExistsError):
                    os.link(path, self._target(LINKED + identity))
            except OSError:
                return UNKEPT + identity
            return LINKED + identity
        try:
            source = open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")  # noqa: SIM115
        except PermissionError:
            return UNKEPT + identity
        with source:
            if found.st_size <= MAX_TEXT_BYTES:
                return self.put(source.read())
            hashed = hashlib.sha256()
            with self._incoming() as copy:
                while chunk := source.read(1 << 20):
                    hashed.update(chunk)
                    self._copied += copy.write(chunk)
            return self._admit(copy.name, hashed.hexdigest()[:40])

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()[:40]
        with suppress(FileNotFoundError):
            if os.stat(self._place(self._folders[0], digest)).st_size == len(data):
                return digest
        with self._incoming() as copy:
            self._copied += copy.write(data)
        return self._admit(copy.name, digest)

    def locate(self, entry: str | None) -> str | None:
        """The object that holds a file entry's content, if it is still whole."""
        digest = content_of(entry)
        for folder in self._folders if digest else ():
            place = self._place(folder, str(digest))
            with suppress(OSError):
                found = os.stat(place)
                edited = LINKED in place and f"-{found.st_mtime_ns}-" not in place
                if found.st_size == size_of(entry) and not edited:
                    return place
        return None

    def read(self, entry: str | None) -> bytes | None:
        """A file entry's content, unless it is gone or too large to compare as text."""
        place = self.locate(entry) if size_of(entry) <= MAX_TEXT_BYTES else None
        return Path(place).read_bytes() if place else None

    def copy_out(self, entry: str, target: Path) -> bool:
        place = self.locate(entry)
        if place:
            shutil.copyfile(place, target)
        return place is not None

    def save(self, manifest: Manifest) -> str:
        text = json.dumps({"format": FORMAT, "entries": manifest}, separators=(",", ":"))
        return self.put(zlib.compress(text.encode(), 1))

    def load(self, digest: str) -> Manifest:
        for folder in self._folders:
            with suppress(OSError, zlib.error):
                data = zlib.decompress(Path(self._place(folder, digest)).read_bytes())
                entries: Manifest = json.loads(data)["entries"]
                return entries
        raise MdosError(f"the run's snapshot is no longer in {self.vault}")

    @staticmethod
    def _place(folder: str, digest: str) -> str:
        return f"{folder}/{digest[-2:]}/{digest}"

    def _target(self, digest: str) -> str:
        target = self._place(self._folders[0], digest)
        os.makedirs(os.path.dirname(target), exist_ok=True)
        return target

    def _incoming(self) -> BinaryIO:
        os.makedirs(self._folders[0], exist_ok=True)
        return open(f"{self._folders[0]}/new-{os.urandom(8).hex()}", "xb")

    def _admit(self, temporary: str, digest: str) -> str:
        os.replace(temporary, self._target(digest))
        return digest
