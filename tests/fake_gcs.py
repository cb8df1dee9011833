"""As much of Cloud Storage's JSON API as gcsfs and TensorStore use, in memory and on loopback.

It also stands in for a cloud machine's metadata server, and for a proxy that lets nothing out.
"""

import base64
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c

BUCKET, PRIVATE_BUCKET = "bucket", "private"
MACHINE_TOKEN = "of-this-machine"
_ROUTE = re.compile(r".*?/b/([^/]+)(/o)?(?:/([^/]+))?(?:/rewriteTo/b/[^/]+/o/(.+))?/?")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.objects, self.uploads = {}, {}  # name: (generation, bytes); name: bytes so far
        self.refused = None  # a pattern of names that cannot be written
        self.outage = lambda name: False  # whether writing this name now gets a 503
        self.needs_token = False
        self.requests = []
        self.generations, self.lock = itertools.count(1), threading.Lock()

    def environment(self, empty_folder):
        """Variables under which every cloud client comes here, and finds no credentials on disk."""
        url = f"http://{self.address}"
        return (
            {"STORAGE_EMULATOR_HOST": url, "TENSORSTORE_GCS_HTTP_URL": url}
            | {"TENSORSTORE_GCS_BACKEND": "gcs", "CLOUDSDK_CONFIG": str(empty_folder)}
            | {f"GCE_METADATA_{name}": self.address for name in ("HOST", "ROOT", "IP")}
            | {f"{scheme}_proxy": url for scheme in ("http", "https", "grpc")}
            | {"no_proxy": "127.0.0.1"}
        )

    def handle_error(self, *_):
        """Clients drop the requests that they no longer need."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        with self.server.lock:
            self.server.requests.append(self.path)
            status, content, *more = self.answer(url.path, dict(parse_qsl(url.query)), body)
        if status >= 400:
            content = {"error": {"code": status, "message": content}}
        if isinstance(content, dict):
            content = json.dumps(content).encode()
        self.send_response(status)
        for name, value in dict(*more, **{"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_CONNECT = do_GET = do_POST = do_PUT = do_DELETE = respond

    def log_message(self, *_):
        pass

    def answer(self, path, query, body):
        if path == "/" or path.startswith("/computeMetadata/"):
            return self.metadata(path)
        route, objects = _ROUTE.fullmatch(path), self.server.objects
        bucket, of_objects, name, copy = (
            part and unquote(part) for part in (route.groups() if route else [None] * 4)
        )
        if bucket != BUCKET:
            return (401, "Anonymous caller") if bucket == PRIVATE_BUCKET else (404, "Not found")
        if self.server.needs_token and self.headers["Authorization"] != f"Bearer {MACHINE_TOKEN}":
            return 401, "Anonymous caller"
        if not of_objects:
            return 200, {"name": bucket}
        uploaded = (
            re.match(rb'.*?"name": "(.*?)"', body[:2000], re.S) if "uploadType" in query else None
        )
        target = name or query.get("name") or (uploaded and json.loads(b'"%s"' % uploaded[1]))
        generation, content = objects.get(target, (0, None))
        if name and content is None:
            return 404, "No such object"
        if int(query.get("ifGenerationMatch", generation)) != generation:
            return 412, "Precondition failed"
        if int(query.get("ifGenerationNotMatch", -1)) == generation:
            return 304, b""
        if copy:
            status, resource = self.store(copy, content)
            return status, {"done": True, "resource": resource} if status == 200 else resource
        if self.command == "DELETE":
            del objects[name]
            return 204, b""
        if self.command != "GET":
            return self.upload(query, body)
        if not name:
            return 200, self.listing(query.get("prefix", ""), query.get("delimiter"))
        if query.get("alt") == "media":
            return self.download(content, {"x-goog-generation": generation})
        return 200, self.describe(name)

    def metadata(self, path):
        headers = {"Metadata-Flavor": "Google", "Content-Type": "application/json"}
        if path.endswith("/token"):
            return 200, {"access_token": MACHINE_TOKEN, "expires_in": 3600}, headers
        if "/service-accounts/" in path:
            return 200, {"email": "machine@example.invalid", "scopes": []}, headers
        text = b"googleapis.com" if path.endswith("universe-domain") else b"project"
        return 200, text, headers | {"Content-Type": "text/plain"}

    def download(self, content, headers):
        if not (asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return 200, content, headers
        first, last = asked.groups()
        start = int(first) if first else max(0, len(content) - int(last))
        part = content[start : int(last) + 1 if first and last else None]
        span = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return 206, part, headers | {"Content-Range": span}

    def upload(self, query, body):
        kind, name, uploads = query.get("uploadType"), query.get("name"), self.server.uploads
        if kind == "media":
            return self.store(name, body)
        if kind == "multipart":
            parts = body.split(b"\n" + body.partition(b"\n")[0])
            metadata, content = (part.partition(b"\n\n")[2] for part in parts[:2])
            return self.store(json.loads(metadata)["name"], content)
        if kind == "resumable":
            uploads[name] = b""
            place = f"http://{self.server.address}{self.path}".replace("=resumable", "=part")
            return 200, b"", {"Location": place}
        uploads[name] += body
        total = self.headers["Content-Range"].rpartition("/")[2]
        if total != str(len(uploads[name])):
            return 308, b"", {"Range": f"bytes=0-{len(uploads[name]) - 1}"}
        return self.store(name, uploads.pop(name))

    def store(self, name, content):
        if self.server.refused and re.search(self.server.refused, name):
            return 403, "Not allowed"
        if self.server.outage(name):
            return 503, "Backend unavailable"
        self.server.objects[name] = next(self.server.generations), content
        return 200, self.describe(name)

    def listing(self, prefix, delimiter):
        items, folders = [], set()
        for name in sorted(name for name in self.server.objects if name.startswith(prefix)):
            folder, nested, _ = name.removeprefix(prefix).partition("/")
            if delimiter and nested:
                folders.add(f"{prefix}{folder}/")
            else:
                items.append(self.describe(name))
        return {"kind": "storage#objects", "items": items, "prefixes": sorted(folders)}

    def describe(self, name):
        generation, content = self.server.objects[name]
        facts = {"bucket": BUCKET, "name": name, "size": len(content), "generation": generation}
        facts["crc32c"] = base64.b64encode(google_crc32c.Checksum(content).digest()).decode()
        times = dict.fromkeys(["timeCreated", "updated"], "2020-01-01T00:00:00.000Z")
        return {key: str(value) for key, value in facts.items()} | times
