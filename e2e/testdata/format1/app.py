"""The fixtures' app. It keeps numbers in SQLite and notes in files, and shows its secrets."""
import http.server, os, sqlite3

data = os.environ["DATA_DIR"]
db = sqlite3.connect(data + "/app.db", timeout=60, isolation_level=None)
db.execute("CREATE TABLE IF NOT EXISTS numbers (n INTEGER, padding BLOB)")
if db.execute("SELECT count(*) FROM numbers").fetchone()[0] == 0:
    # This makes the database longer than one chunk, so that a stream can rest on a copy's chunks.
    db.execute("INSERT INTO numbers VALUES (0, zeroblob(2500000))")


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        numbers = " ".join(str(n) for n, in db.execute("SELECT n FROM numbers ORDER BY n"))
        notes = " ".join(name + "=" + open(f"{data}/{name}").read() for name in sorted(os.listdir(data)) if name.endswith(".txt"))
        self.answer(f"{numbers}; {notes}; {os.environ.get('SECRET', '')}")

    def do_POST(self):
        name = self.path[1:]
        if name.isdigit():
            db.execute("INSERT INTO numbers VALUES (?, NULL)", [int(name)])
        elif name != "tick":
            with open(f"{data}/{name}.txt", "w") as note:
                note.write(name.upper())
        self.answer("ok")

    def answer(self, text):
        self.send_response(200)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


http.server.HTTPServer((os.environ["HOST"], int(os.environ["PORT"])), Handler).serve_forever()
