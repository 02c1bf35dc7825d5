"""A small app on $HOST:$PORT. /startup is the microseconds from $STARTED until it listened."""
import os
import time
from http.server import BaseHTTPRequestHandler, HTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # One write for each response.

    def do_GET(self):
        body = str(startup) if self.path == "/startup" else "0123456789" * 10
        self.send_response(200)
        self.send_header("Content-Length", len(body))
        self.send_header("Connection", "close")  # It serves one connection at a time.
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


server = HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler, bind_and_activate=False)
server.server_bind()
startup = time.time_ns() // 1000 - int(os.environ["STARTED"])
server.server_activate()
server.serve_forever()
