"""An overlay reads as the machine would after the same changes, and leaves that as it is."""

import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from plugins.module_utils.base.host import Host
from plugins.module_utils.base.overlay import Overlay

DIRECTORIES = ["/etc", "/etc/new.d", "/etc/new.d/deep", "/lib", "/usr/lib"]
PATHS = [f"{directory}/{name}" for directory in DIRECTORIES for name in ("a", "b")]
CHANGES = st.one_of(
    st.tuples(st.just("write"), st.sampled_from(PATHS), st.binary(max_size=3)),
    st.tuples(st.just("symlink"), st.sampled_from(PATHS), st.sampled_from([*PATHS, "a", "../etc/b", "/gone"])),
    st.tuples(st.just("remove"), st.sampled_from(PATHS)),
)


def machine(root):
    root.mkdir()
    host = Host(str(root))
    host.write("/etc/a", b"old")
    host.write("/usr/lib/b", b"shipped")
    host.symlink("/lib", "usr/lib")
    host.symlink("/etc/b", "/lib/b")
    return host


def view(host):
    files = [(host.exists(path), host.read_bytes(path), host.readlink(path), host.resolve(path)) for path in PATHS]
    return files, [(host.is_directory(each), host.names(each), host.names(each, "a*")) for each in DIRECTORIES]


@given(st.lists(CHANGES, max_size=8))
def test_it_agrees_with_a_real_file_system(changes):
    with tempfile.TemporaryDirectory() as scratch:
        real, below = machine(Path(scratch, "real")), machine(Path(scratch, "below"))
        overlay, before = Overlay(below), view(below)
        for method, *arguments in changes:
            getattr(real, method)(*arguments)
            getattr(overlay, method)(*arguments)
        assert view(overlay) == view(real)
        assert view(below) == before
