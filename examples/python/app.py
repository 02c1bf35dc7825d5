"""Counts POSTs in a SQLite database in $DATA_DIR. Standard library only."""

import os
import sqlite3
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DATABASE = os.path.join(os.environ.get("DATA_DIR", "."), "counter.db")


def query(sql):
    with closing(sqlite3.connect(DATABASE)) as db, db:
        return db.execute(sql).fetchone()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = f"count: {query('SELECT count(*) FROM hits')[0]}\n".encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        self.rfile.read(min(int(self.headers.get("Content-Length", 0)), 1 << 20))
        query("INSERT INTO hits VALUES (datetime())")
        self.do_GET()


query("CREATE TABLE IF NOT EXISTS hits (at TEXT)")
address = os.environ.get("HOST", "127.0.0.1"), int(os.environ.get("PORT", 3000))
ThreadingHTTPServer(address, Handler).serve_forever()
