"""Downloads through Ansible's client, which reads root's .netrc."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from plugins.module_utils.ansible_fetch import fetch
from plugins.module_utils.base.errors import NodeError

LOGIN = "machine 127.0.0.1 login bob password Zq7secret\n"


class Mirror(BaseHTTPRequestHandler):
    def do_GET(self):
        known = self.headers.get("Authorization") == f"Basic {base64.b64encode(b'bob:Zq7secret').decode()}"
        self.send_response(200 if known or self.path == "/public" else 403)
        self.end_headers()
        self.wfile.write(b"key")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NETRC", raising=False)
    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def download(url, home, netrc, mode):
    (home / ".netrc").write_text(netrc)
    (home / ".netrc").chmod(mode)
    with fetch(url) as remote:
        return remote.read()


def test_a_private_netrc_opens_the_mirror(mirror, tmp_path):
    assert download(f"{mirror}/private", tmp_path, LOGIN, 0o600) == b"key"


@pytest.mark.parametrize(("netrc", "mode"), [(LOGIN, 0o644), ("machine m password a Zq7secret\n", 0o600)])
def test_a_netrc_that_python_rejects_matters_only_to_a_mirror_that_needs_it(mirror, tmp_path, netrc, mode):
    assert download(f"{mirror}/public", tmp_path, netrc, mode) == b"key"
    with pytest.raises(NodeError, match=r"403.*\.netrc was not used.*chmod 600") as refusal:
        download(f"{mirror}/private", tmp_path, netrc, mode)
    assert "Zq7secret" not in str(refusal.value)
