// Command ledger is a server that keeps numbers in SQLite, for the tests and benchmarks of data.
//
//	POST /?n=N        stores a number
//	GET /             lists them in the order stored
//	PUT, GET /note    writes and reads a plain file
//	PUT /files/NAME   stores an upload; GET /files lists the uploads, each with its SHA-256
//	GET /answer       reads a row, and answers $ANSWER
//	POST /pad?mb=N    makes the database so much larger
//	PUT /row          stores a random row under a random key, and answers $ANSWER
//
// $JOURNAL_MODE and $SYNCHRONOUS set those pragmas.
// `ledger migrate` negates every number and, if $BROKEN is set, then fails. With $FLUSH,
// the server takes that long to exit, and stores one last number, 999, as it does.
package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	_ "modernc.org/sqlite" // The driver.
)

func main() {
	if err := run(context.Background(), os.Getenv("DATA_DIR")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, dir string) error {
	pragmas := fmt.Sprintf("?_pragma=busy_timeout(30000)&_pragma=journal_mode(%s)&_pragma=synchronous(%s)",
		cmp.Or(os.Getenv("JOURNAL_MODE"), "wal"), cmp.Or(os.Getenv("SYNCHRONOUS"), "full"))
	db, err := sql.Open("sqlite", "file:"+filepath.Join(dir, "ledger.db")+pragmas)
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }()
	db.SetMaxOpenConns(1)
	const tables = `CREATE TABLE IF NOT EXISTS numbers (n INTEGER); CREATE TABLE IF NOT EXISTS padding (b BLOB);
		CREATE TABLE IF NOT EXISTS rows (key BLOB PRIMARY KEY, value BLOB)`
	if _, err := db.ExecContext(ctx, tables); err != nil {
		return err
	}
	if len(os.Args) > 1 {
		_, err = db.ExecContext(ctx, "UPDATE numbers SET n = -n")
		if os.Getenv("BROKEN") != "" {
			err = errors.New("told to fail")
		}
		return err
	}

	signalled, stop := signal.NotifyContext(ctx, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: net.JoinHostPort(os.Getenv("HOST"), os.Getenv("PORT")), Handler: routes(db, dir)}
	context.AfterFunc(signalled, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	if flush, _ := time.ParseDuration(os.Getenv("FLUSH")); flush > 0 {
		time.Sleep(flush)
		_, err = db.ExecContext(ctx, "INSERT INTO numbers VALUES (999)")
	}
	return err
}

func routes(db *sql.DB, dir string) http.Handler {
	note, uploads := filepath.Join(dir, "note"), filepath.Join(dir, "uploads")
	mux := http.NewServeMux()
	handle := func(pattern string, do func(r *http.Request) (string, error)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("App-Release", os.Getenv("TORPOR_RELEASE"))
			w.Header().Set("App-Launch", os.Getenv("TORPOR_LAUNCH"))
			if text, err := do(r); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			} else {
				_, _ = io.WriteString(w, text) // The visitor may have gone.
			}
		})
	}
	handle("POST /{$}", func(r *http.Request) (string, error) {
		_, err := db.ExecContext(r.Context(), "INSERT INTO numbers VALUES (?)", r.URL.Query().Get("n"))
		return "", err
	})
	handle("GET /{$}", func(r *http.Request) (all string, err error) {
		err = db.QueryRowContext(r.Context(), "SELECT coalesce(group_concat(n, ' ' ORDER BY rowid), '') FROM numbers").Scan(&all)
		return all, err
	})
	handle("POST /pad", func(r *http.Request) (string, error) {
		_, err := db.ExecContext(r.Context(), "INSERT INTO padding VALUES (randomblob(? * 1000000))", r.URL.Query().Get("mb"))
		return "", err
	})
	handle("PUT /row", func(r *http.Request) (string, error) {
		_, err := db.ExecContext(r.Context(), "INSERT INTO rows VALUES (randomblob(16), randomblob(200))")
		return os.Getenv("ANSWER"), err
	})
	handle("POST /lock", func(*http.Request) (string, error) { // It commits 7, and keeps the write lock.
		_, err := db.ExecContext(context.Background(), "INSERT INTO numbers VALUES (7); BEGIN EXCLUSIVE; INSERT INTO numbers VALUES (8)")
		return "", err
	})
	handle("PUT /note", func(r *http.Request) (string, error) {
		text, err := io.ReadAll(r.Body)
		return "", errors.Join(err, os.WriteFile(note, text, 0o600))
	})
	handle("GET /note", func(*http.Request) (string, error) {
		text, _ := os.ReadFile(note) // A missing note is an empty one.
		return string(text), nil
	})
	handle("GET /answer", func(r *http.Request) (string, error) {
		var last int
		return os.Getenv("ANSWER"), db.QueryRowContext(r.Context(), "SELECT coalesce(max(rowid), 0) FROM rows").Scan(&last)
	})
	handle("PUT /files/{name}", func(r *http.Request) (string, error) {
		return os.Getenv("ANSWER"), upload(uploads, r.PathValue("name"), r.Body)
	})
	handle("GET /files", func(*http.Request) (string, error) { return listUploads(uploads) })
	return mux
}

func upload(dir, name string, body io.Reader) error {
	content, err := io.ReadAll(body)
	if err = errors.Join(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, filepath.Base(name)), content, 0o600)
}

func listUploads(dir string) (string, error) {
	var list strings.Builder
	entries, _ := os.ReadDir(dir) // With no directory there are no uploads.
	for _, e := range entries {
		content, err := os.ReadFile(filepath.Join(dir, e.Name()))
		if err != nil {
			return "", err
		}
		fmt.Fprintf(&list, "%s %x\n", e.Name(), sha256.Sum256(content))
	}
	return list.String(), nil
}
