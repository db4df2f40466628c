"""Downloads, against a test server on the loopback interface."""

import hashlib
import io
import json
import re
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.resources import files

import pytest

from fairdialog.data import sources
from fairdialog.data.sources import SAMPLE_DIRECTORY, DataError, DataSource, Release, find_release

CONTENT = b"hello world\n"
CHECKSUMS = [
    {"sha256": hashlib.sha256(CONTENT).hexdigest()},
    {"git_blob_sha1": "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"},  # from git hash-object
]


class ReleaseHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(404 if self.server.content is None else 200)
        self.end_headers()
        self.wfile.write(self.server.content or b"")

    def log_message(self, *_):
        pass


@pytest.fixture
def serve_release(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRDIALOG_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), ReleaseHandler) as server:

        def serve_release(content, name="file.txt", **checksum):
            server.content, server.request_count = content, 0
            release = Release(f"http://127.0.0.1:{server.server_port}/{name}", **checksum)
            monkeypatch.setattr(sources, "find_release", lambda _: release)
            return server

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield serve_release
        server.shutdown()


def download_text(name="corpus/file.txt"):
    with DataSource().open(name) as file:
        return file.read()


@pytest.mark.parametrize("checksum", CHECKSUMS)
def test_download_is_cached_and_a_corrupt_copy_is_replaced(serve_release, tmp_path, checksum):
    server = serve_release(CONTENT, **checksum)
    assert download_text() == download_text() == "hello world\n"
    assert server.request_count == 1
    (cached_path,) = tmp_path.iterdir()
    cached_path.write_bytes(b"hello\n")
    assert download_text() == "hello world\n"
    assert server.request_count == 2


@pytest.mark.parametrize("checksum", CHECKSUMS)
@pytest.mark.parametrize(("response_body", "cause"), [(b"hello\n", "hash"), (None, "404")])
def test_failed_download_raises_and_is_not_cached(serve_release, tmp_path, checksum, response_body, cause):
    serve_release(response_body, **checksum)
    with pytest.raises(DataError, match=rf"(?s)corpus/file.txt.*{cause}.*--data"):
        download_text()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("member_prefix", ["", "./", "corpus/", "../"])
def test_file_is_read_from_its_archive_without_extraction(serve_release, tmp_path, member_prefix):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in [("._train.csv", b"junk"), ("train.csv", b"t\n"), ("valid.csv", b"v\n")]:
            member = tarfile.TarInfo(member_prefix + name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    server = serve_release(
        buffer.getvalue(), "corpus.tgz", sha256=hashlib.sha256(buffer.getvalue()).hexdigest()
    )
    assert (download_text("corpus/train.csv"), download_text("corpus/valid.csv")) == ("t\n", "v\n")
    assert server.request_count == 1
    with pytest.raises(DataError, match=r"has no 'test\.csv'"):
        download_text("corpus/test.csv")
    assert [path.suffix for path in tmp_path.rglob("*")] == [".tgz"]
    assert not (tmp_path.parent / "train.csv").exists()


def test_every_corpus_file_has_a_pinned_release():
    for path in SAMPLE_DIRECTORY.glob("*/**/*.*"):
        if path.parent.name != "hostile_sexism":
            release = find_release(path.relative_to(SAMPLE_DIRECTORY).as_posix())
            assert release.sha256 or release.git_blob_sha1
            assert release.is_archive or re.search("/[0-9a-f]{40}/", release.url)


def test_checksums_match_the_real_files(real_data):
    names = json.loads(files("fairdialog.data").joinpath("sources.json").read_text(encoding="utf-8"))
    complete_files = [name for name in names if "/" in name and not name.startswith("swag")]
    assert len(complete_files) == 37
    assert all(find_release(name).matches_checksum(real_data / name) for name in complete_files)
