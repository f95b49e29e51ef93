"""As much of the Hub's HTTP interface as the real client needs to push and to load."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = r"(?P<name>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>model|dataset|space)s/{REPO}"
SITE = rf"(?:/(?P<kind>dataset|space)s)?/{REPO}"


class HubStandIn(ThreadingHTTPServer):
    TOKEN = "hf_stand_in_token"
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def reset(self):
        self.repos, self.blobs, self.commits = {}, {}, []
        # (a part of a path, then a status or "drop"): what goes wrong on such requests.
        self.fault = None

    def files(self, name, kind="model", revision="main"):
        return self.repos[kind, name]["branches"][revision]


def commit_hash(files):
    return hashlib.sha1(
        repr(sorted((name, oid(data)) for name, data in files.items())).encode()
    ).hexdigest()


def oid(data):
    return hashlib.sha1(data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def route(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, hub = unquote(urlsplit(self.path).path), self.server
        if hub.fault and hub.fault[0] in path:
            return None if hub.fault[1] == "drop" else self.send({"error": "fault"}, hub.fault[1])
        writes = self.command == "POST" and not path.endswith(("validate-yaml", "paths-info/main"))
        if writes and self.headers.get("Authorization") != f"Bearer {hub.TOKEN}":
            return self.send({"error": "Invalid credentials"}, 401)
        routes = {
            "/api/repos/create": self.create,
            "/api/validate-yaml": lambda: self.send({}),
            "/blobs/(?P<name>.+)": self.put_blob,
            rf"{SITE}\.git/info/lfs/objects/batch": self.lfs_batch,
            f"{API}/branch/(?P<rest>.+)": self.branch,
            f"{API}/preupload/(?P<revision>.+)": self.preupload,
            f"{API}/commit/(?P<revision>.+)": self.commit,
            f"{API}/tree/(?P<revision>[^/]+)/?(?P<rest>.*)": self.tree,
            f"{API}/paths-info/(?P<revision>.+)": self.tree,
            f"{API}(?:/revision/(?P<revision>.+))?": self.info,
            f"{SITE}/resolve/(?P<revision>[^/]+)/(?P<rest>.+)": self.resolve,
        }
        for pattern, action in routes.items():
            if found := re.fullmatch(pattern, path):
                self.parts = found.groupdict()
                return action() if "kind" not in self.parts or self.find_files() else None
        return self.send({"error": "no such route"}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = route

    def send(self, content, status=200, **headers):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def find_files(self):
        self.repo = self.server.repos.get((self.parts["kind"] or "model", self.parts["name"]))
        if self.repo is None:
            return self.send({}, 404, X_Error_Code="RepoNotFound")
        branches, revision = self.repo["branches"], self.parts.get("revision") or "main"
        self.files = (branches | {commit_hash(each): each for each in branches.values()}).get(
            revision
        )
        return self.files is not None or self.send({}, 404, X_Error_Code="RevisionNotFound")

    def create(self):
        asked = json.loads(self.body)
        kind = asked.get("type") or "model"
        name = f"{asked.get('organization') or 'user'}/{asked['name']}"
        private = asked.get("private") or asked.get("visibility") == "private"
        self.server.repos.setdefault((kind, name), {"private": private, "branches": {"main": {}}})
        self.send({"url": f"{self.server.url}/{'' if kind == 'model' else kind + 's/'}{name}"})

    def branch(self):
        self.repo["branches"].setdefault(self.parts["rest"], dict(self.files))
        self.send({})

    def preupload(self):
        def mode(name):
            return "lfs" if name.endswith((".safetensors", ".parquet")) else "regular"

        names = [file["path"] for file in json.loads(self.body)["files"]]
        self.send(
            {
                "files": [
                    {"path": name, "uploadMode": mode(name), "shouldIgnore": False}
                    for name in names
                ]
            }
        )

    def lfs_batch(self):
        objects = json.loads(self.body)["objects"]
        for each in objects:
            each["actions"] = {"upload": {"href": f"{self.server.url}/blobs/{each['oid']}"}}
        self.send({"transfer": "basic", "objects": objects})

    def put_blob(self):
        self.server.blobs[self.parts["name"]] = self.body
        self.send({})

    def commit(self):
        for line in map(json.loads, self.body.splitlines()):
            value = line["value"]
            if line["key"] == "header":
                self.server.commits.append(value["summary"])
            elif line["key"] == "file":
                self.files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                self.files[value["path"]] = self.server.blobs[value["oid"]]
        name = commit_hash(self.files)
        self.send(
            {
                "commitOid": name,
                "commitUrl": f"{self.server.url}/{self.parts['name']}/commit/{name}",
            }
        )

    def info(self):
        siblings = [{"rfilename": name} for name in self.files]
        about = {
            "id": self.parts["name"],
            "sha": commit_hash(self.files),
            "private": self.repo["private"],
        }
        self.send(about | {"siblings": siblings})

    def tree(self):
        prefix = self.parts.get("rest") or ""
        entries = {}
        for name, data in self.files.items():
            if name.startswith(prefix):
                entries[name] = {"type": "file", "path": name, "size": len(data), "oid": oid(data)}
                if (folder := name.rpartition("/")[0]) and folder != prefix:
                    entries[folder] = {
                        "type": "directory",
                        "path": folder,
                        "oid": oid(folder.encode()),
                    }
        self.send(list(entries.values()))

    def resolve(self):
        data, commit = self.files.get(self.parts["rest"]), commit_hash(self.files)
        if data is None:
            return self.send({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.send(data, ETag=f'"{oid(data)}"', X_Repo_Commit=commit)
