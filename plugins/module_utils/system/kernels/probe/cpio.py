"""The file tree that the kernel unpacks from cpio archives, read as a stream that keeps only what the checks need."""

from __future__ import annotations

import fnmatch
import itertools
import posixpath
import re
import stat
from dataclasses import dataclass
from typing import IO, Callable, Iterator

from ....base.host import follow_links

MAGIC = b"0707"
HEADER = re.compile(rb"07070[12]" + rb"([0-9a-fA-F]{8})" * 13)
HEADER_SIZE = 110
TRAILER = "TRAILER!!!"
PIECE = 64 * 1024
MAX_NAME = 4096
FIRST_LINE = 256  # as much of a script as the kernel reads for its interpreter
# For all names and kept contents together. A real initramfs takes a twentieth.
MAX_KEPT = 64 << 20
MEMBER_COST = 400  # of a member in memory, besides its name and content


class Damaged(Exception):
    """Says what is wrong with the archives."""


class Unread(Exception):
    """Says why this machine cannot look into them."""


@dataclass
class Member:
    mode: int
    size: int = 0
    content: bytes = b""  # all of a link or a text, and the start of any other file
    is_text: bool = False


class Stream:
    """A file that is read forward only, so that a pipe will do."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._ahead = file, b""

    @property
    def position(self) -> int:
        """The offset of the next byte. A pipe has none."""
        return self._file.tell() - len(self._ahead)

    def peek(self, size: int) -> bytes:
        """What follows the zeros between two archives. Empty at the end."""
        self._ahead = self._ahead.lstrip(b"\0")
        while len(self._ahead) < size and (piece := self._file.read(PIECE if not self._ahead else size)):
            self._ahead = (self._ahead + piece).lstrip(b"\0")
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        data += self._file.read(size - len(data))
        if len(data) < size:
            raise Damaged("it ends in the middle of an archive")
        return data

    def pieces(self, size: int) -> Iterator[bytes]:
        for start in range(0, size, PIECE):
            yield self.read(min(PIECE, size - start))


class FileTree:
    """The unpacked files, with the whole content of those that `texts` matches. `copy` may take that of any other."""

    def __init__(self, texts: re.Pattern[str], copy: Callable[[str, Iterator[bytes]], None]) -> None:
        self.members: dict[str, Member] = {}
        self._texts, self._copy, self._kept = texts, copy, 0

    def unpack(self, stream: Stream) -> None:
        """Adds the archives that come next, up to the end or to something else. Later members replace earlier ones."""
        while stream.peek(len(MAGIC)) == MAGIC:
            hard_links: dict[tuple[int, int, int], Member] = {}
            while self._add_member(stream, hard_links):
                pass

    def _reserve(self, size: int) -> None:
        self._kept += size
        if self._kept > MAX_KEPT:
            raise Unread(f"its file names and settings take more than {MAX_KEPT >> 20} MiB")

    def _add_member(self, stream: Stream, hard_links: dict[tuple[int, int, int], Member]) -> bool:
        """Adds the next member, or returns False at the archive's end."""
        header = HEADER.fullmatch(stream.read(HEADER_SIZE))
        if not header or int(header[12], 16) > MAX_NAME:
            raise Damaged("a file's header in it is garbled")
        inode, mode, __, __, links, __, size, major, minor, __, __, name_size, __ = (
            int(each, 16) for each in header.groups()
        )
        name = stream.read(name_size + -(HEADER_SIZE + name_size) % 4).partition(b"\0")[0].decode(errors="replace")
        if name == TRAILER:
            return False
        path, member = posixpath.normpath("/" + name.lstrip("/")), Member(mode & 0xFFFF)
        if links > 1 and stat.S_ISREG(member.mode):  # only one of its names comes with the content
            member = hard_links.setdefault((inode, major, minor), member)
        member.is_text = member.is_text or stat.S_ISLNK(member.mode) or bool(self._texts.fullmatch(path))
        self._reserve(MEMBER_COST + len(path) + (size if member.is_text else min(size, FIRST_LINE)))
        self.members[path] = member
        if size:
            self._add_content(path, member, stream, size)
        return True

    def _add_content(self, path: str, member: Member, stream: Stream, size: int) -> None:
        member.size, member.content = size, stream.read(size if member.is_text else min(size, FIRST_LINE))
        rest = stream.pieces(size - len(member.content))
        if not member.is_text:
            self._copy(path, itertools.chain([member.content], rest))
        for __ in rest:
            pass
        stream.read(-size % 4)

    def _readlink(self, path: str) -> str:
        member = self.members.get(path)
        return member.content[:MAX_NAME].decode(errors="replace") if member and stat.S_ISLNK(member.mode) else ""

    def get(self, path: str) -> Member | None:
        """The member that a path leads to, with links followed."""
        return self.members.get(follow_links(path, self._readlink))

    def names(self, directory: str, pattern: str) -> list[str]:
        real = follow_links(directory, self._readlink)
        inside = (name for parent, name in map(posixpath.split, self.members) if parent == real)
        return sorted(fnmatch.filter(inside, pattern))

    def is_directory(self, path: str) -> bool:
        member = self.get(path)
        return member is not None and stat.S_ISDIR(member.mode)

    def read_bytes(self, path: str, limit: int = MAX_KEPT) -> bytes | None:
        member = self.get(path)
        return member.content[:limit] if member else None
