"""Linux's inotify, so that a large project is not scanned after every action."""

import ctypes
import os
import struct

_MODIFY, _ATTRIB, _CLOSE_WRITE, _MOVED, _CREATE, _DELETE = 0x2, 0x4, 0x8, 0xC0, 0x100, 0x200
_OVERFLOW, _IGNORED, _ONLY_FOLDER, _NO_FOLLOW = 0x4000, 0x8000, 0x1000000, 0x2000000
CHANGES = _MODIFY | _ATTRIB | _CLOSE_WRITE | _MOVED | _CREATE | _DELETE
_HEADER = struct.Struct("iIII")


class Watcher:
    """Raises OSError where there is no inotify, or when the user's watches run out."""

    def __init__(self, events: int = CHANGES) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        if not hasattr(self._libc, "inotify_init1"):
            raise OSError("this system has no inotify")
        self._descriptor = self._checked(self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._mask = events | _ONLY_FOLDER | _NO_FOLLOW
        self._prefixes: dict[int, str] = {}

    def watch(self, folder: str, prefix: str) -> None:
        """Report events in `folder` as `prefix` followed by the name."""
        watch = self._libc.inotify_add_watch(self._descriptor, os.fsencode(folder), self._mask)
        self._prefixes[self._checked(watch)] = prefix

    def drain(self) -> set[str] | None:
        """The paths with events since the last call, or None if some were lost."""
        paths: set[str] = set()
        lost = False
        while True:
            try:
                data = os.read(self._descriptor, 1 << 16)
            except BlockingIOError:
                return None if lost else paths
            offset = 0
            while offset < len(data):
                watch, mask, _, length = _HEADER.unpack_from(data, offset)
                offset += _HEADER.size + length
                name = data[offset - length : offset].rstrip(b"\0")
                lost |= bool(mask & _OVERFLOW)
                if mask & _IGNORED:
                    self._prefixes.pop(watch, None)
                elif name and watch in self._prefixes:
                    paths.add(self._prefixes[watch] + os.fsdecode(name))

    def close(self) -> None:
        os.close(self._descriptor)

    @staticmethod
    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result
