"""A package index on loopback, with range requests, and the small wheels and fat binaries to put on it."""

import hashlib
import io
import json
import re
import struct
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FLAGS = {"": 0x11, "a": 0x100011, "f": 0x1200011}


def fatbin(codes, payload=b"\0" * 8):
    """One fat binary, from names such as ``sm_90a compute_90``."""
    entries = b""
    for code in codes.split():
        kind, arch, suffix = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", code).groups()
        head = struct.pack("<HHIQ12xI8xQ16x", 2 if kind == "sm" else 1, 257, 64, len(payload), int(arch), FLAGS[suffix])
        entries += head + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), "Accept_Ranges": "bytes", **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.server.sent += len(body)
            self.wfile.write(body)

    def do_GET(self):
        index = self.server
        index.asked.append(self.path)
        _, kind, name = self.path.rstrip("/").split("/")
        if index.failing and re.search(index.failing, self.path):
            return self.answer(503)
        if kind == "simple" and name in index.projects:
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": index.projects[name], "versions": []}
            return self.answer(200, json.dumps(page).encode(), Content_Type="application/vnd.pypi.simple.v1+json")
        if name not in index.contents:
            return self.answer(404)
        body = index.contents[name]
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if not wanted:
            return self.answer(200, body)
        first, last = int(wanted[1]), min(int(wanted[2] or len(body)), len(body) - 1)
        self.answer(206, body[first : last + 1], Content_Range=f"bytes {first}-{last}/{len(body)}")

    do_HEAD = do_GET


class MockIndex(ThreadingHTTPServer):
    """``failing`` is a pattern for the paths that answer 503."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.projects, self.contents, self.asked, self.sent, self.failing = {}, {}, [], 0, None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        pass  # readers hang up once they have enough

    def publish(self, project, filename, content, day="2024-01-01", python=None, yanked=False):
        self.contents[filename] = content
        self.projects.setdefault(project, []).append(
            {
                "filename": filename,
                "url": f"{self.url}/files/{filename}",
                "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
                "size": len(content),
                "requires-python": python,
                "yanked": yanked,
                **({"upload-time": f"{day}T12:00:00Z"} if day else {}),
            }
        )

    def wheel(self, project, version, requires=(), tag="py3-none-any", files=None, **facts):
        stem = f"{project.replace('-', '_')}-{version}"
        lines = ["Metadata-Version: 2.1", f"Name: {project}", f"Version: {version}"]
        info = {
            "METADATA": "\n".join([*lines, *(f"Requires-Dist: {item}" for item in requires)]) + "\n",
            "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
            "RECORD": "",
        }
        content = zipped({**(files or {}), **{f"{stem}.dist-info/{name}": text for name, text in info.items()}})
        self.publish(project, f"{stem}-{tag}.whl", content, **facts)

    def source(self, project, version, files, **facts):
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
            for name, text in files.items():
                info = tarfile.TarInfo(f"{project}-{version}/{name}")
                info.size = len(text.encode())
                tar.addfile(info, io.BytesIO(text.encode()))
        self.publish(project, f"{project}-{version}.tar.gz", buffer.getvalue(), **facts)
