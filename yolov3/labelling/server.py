"""Serves the page on loopback, to nobody but whoever has its address."""

import logging
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from flask import Flask, Response, abort, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.serving import BaseWSGIServer, make_server

from yolov3.data.limits import MAX_LABEL_BYTES
from yolov3.labelling.api import api
from yolov3.labelling.session import Session
from yolov3.support.errors import UserError

_LOOPBACK = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Listening(NamedTuple):
    server: BaseWSGIServer
    address: str
    """The page's, with the token."""
    launch_address: str
    """Leads there once. It is for the browser's command line, which other users can read."""


@contextmanager
def listening(session: Session, port: int) -> Iterator[Listening]:
    """A server that answers once `serve_forever` is called. Port 0 means any."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # or it prints each request's token
    token, launch_key = secrets.token_urlsafe(16), secrets.token_urlsafe(16)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise UserError(f"Cannot listen on port {port}. Leave out --port.") from error
    with listener:
        app, port = make_app(session, token, launch_key), listener.getsockname()[1]
        with make_server(_LOOPBACK, port, app, threaded=True, fd=listener.fileno()) as server:
            origin = f"http://{_LOOPBACK}:{port}"
            yield Listening(server, f"{origin}/{token}/", f"{origin}/{launch_key}/")


def make_app(session: Session, token: str, launch_key: str) -> Flask:
    """Every path begins with the token. Unlike a cookie, that is not sent to other ports."""
    app = Flask(__name__, static_url_path=f"/{token}")
    app.config.update(MAX_CONTENT_LENGTH=MAX_LABEL_BYTES, TRUSTED_HOSTS=[_LOOPBACK, "localhost"])
    app.register_blueprint(api(session), url_prefix=f"/{token}/api")
    unused_keys = [launch_key]

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        # Reading `host_url` refuses any other Host, such as a name rebound to this machine.
        own_origin = request.host_url.removesuffix("/")
        if request.headers.get("Origin", own_origin) != own_origin:
            abort(403, "Other sites may not use this page.")
        given = request.path.split("/")[1].encode()
        if secrets.compare_digest(given, token.encode()):
            return None
        if not any(secrets.compare_digest(given, key.encode()) for key in unused_keys):
            abort(403, "Open the whole address that 'yolov3 label' printed.")
        unused_keys.clear()
        return redirect(f"/{token}/")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        if request.path.endswith(".js") and response.status_code == 200:
            response.mimetype = "text/javascript"  # Windows' registry may say otherwise
        return response

    @app.get(f"/{token}/")
    def page() -> Response:
        return app.send_static_file("index.html")

    return app
