// Command visits counts its visitors in a SQLite database in $DATA_DIR.
package main

import (
	"database/sql"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	_ "modernc.org/sqlite"
)

func main() {
	db, err := sql.Open("sqlite", filepath.Join(os.Getenv("DATA_DIR"), "visits.db")+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)")
	if err == nil {
		_, err = db.Exec(`CREATE TABLE IF NOT EXISTS visits (number INTEGER PRIMARY KEY)`)
	}
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if r.UserAgent() == "torpor-probe" { // The node asks whether it is ready.
			return
		}
		var number int
		if err := db.QueryRowContext(r.Context(), `INSERT INTO visits DEFAULT VALUES RETURNING number`).Scan(&number); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_, _ = fmt.Fprintf(w, "visit %d, answered by process %d\n", number, os.Getpid()) // The visitor may have left.
	})
	server := &http.Server{Addr: net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), ReadHeaderTimeout: 10 * time.Second}
	log.Fatal(server.ListenAndServe())
}
