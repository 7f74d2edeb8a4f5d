"""A hub on loopback, which answers `huggingface_hub`'s requests for files."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from huggingface_hub import close_session, constants

TOKEN = "hf_aTokenOfTheStandInHub"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.revisions, self.commits = {}, {}
        self.refusals = {}  # by repository: the status and error code for whoever lacks TOKEN
        self.requests = []  # method, revision, file and Authorization header
        self.after_request = lambda: None

    def push(self, repository, folder, revision="main"):
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = {path.name: path.read_bytes() for path in folder.iterdir()}
        self.revisions.setdefault(repository, {}).update({revision: commit, commit: commit})
        return commit

    @property
    def downloads(self):
        return sorted(name for method, _, name, _ in self.requests if method == "GET")

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers, body = self._answer()
        self.server.after_request()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self):
        hub, authorization = self.server, self.headers["Authorization"]
        repository, _, rest = self.path[1:].partition("/resolve/")
        revision, _, name = map(unquote, rest.partition("/"))
        hub.requests.append((self.command, revision, name, authorization))
        if repository in hub.refusals and authorization != f"Bearer {TOKEN}":
            status, code = hub.refusals[repository]
            return status, {"X-Error-Code": code, "X-Error-Message": f"got {authorization}"}, b""
        if repository not in hub.revisions:
            return 404, {"X-Error-Code": "RepoNotFound"}, b""
        if not (commit := hub.revisions[repository].get(revision)):
            return 404, {"X-Error-Code": "RevisionNotFound"}, b""
        if (body := hub.commits[commit].get(name)) is None:
            return 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit}, b""
        return 200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha1(body).hexdigest()}"'}, body

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_hub(home, monkeypatch):
    """Point this process and its children at a new hub, with an empty cache and no token."""
    hub = Hub()
    settings = {
        "HF_HOME": str(home),
        "HF_HUB_CACHE": str(home / "hub"),
        "HF_TOKEN_PATH": str(home / "token"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": False,
        "HF_HUB_DISABLE_TELEMETRY": True,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
        monkeypatch.setattr(constants, name, value)  # the library has already read the environment
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
    monkeypatch.setattr(constants, "ENDPOINT", hub.url)
    template = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    for name in "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_OIDC_RESOURCE":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "*")
    close_session()  # its client holds the proxy settings
    threading.Thread(target=hub.serve_forever, args=[0.005], daemon=True).start()
    try:
        yield hub
    finally:
        hub.stop()
        close_session()
