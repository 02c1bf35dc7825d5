package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// albumServer saves each upload as a file, and then commits the row that names it.
// GET /photos lists the rows, and answers 500 if the file of any is missing or differs.
const albumServer = `import hashlib, os, sqlite3
from contextlib import closing
from flask import Flask, request

data = os.environ["DATA_DIR"]
os.makedirs(data + "/uploads", exist_ok=True)
app = Flask(__name__)

def connect():
    return closing(sqlite3.connect(data + "/album.db", timeout=60))

with connect() as db:
    db.execute("PRAGMA journal_mode = WAL")
    db.execute("CREATE TABLE IF NOT EXISTS photos (number INTEGER PRIMARY KEY, sum TEXT NOT NULL)")

@app.post("/<int:number>")
def upload(number):
    photo = request.get_data()
    with open(f"{data}/uploads/{number}.jpg", "wb") as file:
        file.write(photo)
    with connect() as db, db:
        db.execute("INSERT INTO photos VALUES (?, ?)", [number, hashlib.sha256(photo).hexdigest()])
    return "ok"

@app.get("/photos")
def check():
    with connect() as db:
        assert db.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
        rows = db.execute("SELECT number, sum FROM photos").fetchall()
    for number, expected in rows:
        with open(f"{data}/uploads/{number}.jpg", "rb") as file:
            assert hashlib.sha256(file.read()).hexdigest() == expected, number
    return " ".join(str(number) for number, _ in rows)

app.run(host=os.environ["HOST"], port=int(os.environ["PORT"]))
`

func TestFlaskWithUploadsServesAgainFromTheBucketAndTheKeyAlone(t *testing.T) {
	t.Parallel()
	needPython(t, "flask, sqlite3")
	n, server := startNodeOnS3(t)
	key := n.exportKey()
	a := n.app("album", replicated, `command = "python3 app.py"`)
	check.Write(t, a.dir, "app.py", albumServer)
	a.deploy()
	tenant := a.add("acme")
	upload := func(number int) reply {
		return tenant.post("/"+strconv.Itoa(number), strings.Repeat(strconv.Itoa(number)+" ", 5000))
	}
	visitors := startSampler(t, 3, upload)
	for range 3 {
		visitors.awaitServed()
		tenant.awaitStreamed()
	}
	n.awaitStateUploaded()
	visitors.awaitServed()
	safe := time.Now()
	tenant.awaitStreamed()
	visitors.awaitServed()
	n.loseDisk()
	samples := visitors.stop()

	next := newNode(t)
	next.Env = server.Env()
	next.run("restore", "--bucket", server.URL(), "--key", key)
	next.start()
	restored := strings.Fields(served(t, next.send(http.MethodGet, tenant.host, "/photos", nil)).body)
	expected := 0
	for _, s := range samples {
		if s.isServed() && s.ended.Before(safe) {
			expected++
			check.Equal(t, "upload "+strconv.Itoa(s.number)+" is there", slices.Contains(restored, strconv.Itoa(s.number)), true)
		}
	}
	t.Logf("%d rows came back, each with its file; status had said that %d were safe", len(restored), expected)
	served(t, next.send(http.MethodPost, tenant.host, "/0", strings.NewReader("another")))
}
