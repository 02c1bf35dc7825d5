// Command guestbook is an ordinary web app that knows nothing of torpor. It
// listens on $PORT, keeps its entries in $DATA_DIR, and exits on SIGTERM.
package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"html/template"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	maxMessage = 1000
	maxShown   = 100
)

var page = template.Must(template.New("page").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Guestbook</title>
<style>:root { color-scheme: light dark } body { max-width: 36rem; margin: 3rem auto; padding: 0 1rem; font: 1rem/1.5 system-ui }</style>
<h1>Guestbook</h1>
<p>This process has been running for {{.Uptime}}. Wait a few seconds and reload: it will be a new one.</p>
<form method="post">
  <input name="message" aria-label="Message" placeholder="Your message" maxlength="1000" required autofocus>
  <button>Sign</button>
</form>
<ul>{{range .Entries}}
  <li>{{.Message}} <small>{{.At.Format "2 Jan 15:04"}}</small></li>{{end}}
</ul>
</html>
`))

type entry struct {
	At      time.Time `json:"at"`
	Message string    `json:"message"`
}

type book struct {
	started time.Time
	mu      sync.Mutex // guards the file
	path    string
}

func (b *book) show(w http.ResponseWriter, _ *http.Request) {
	entries, err := b.read()
	if err != nil {
		fail(w, err)
		return
	}
	slices.Reverse(entries)
	err = page.Execute(w, struct {
		Uptime  time.Duration
		Entries []entry
	}{time.Since(b.started).Round(time.Millisecond), entries[:min(len(entries), maxShown)]})
	if err != nil {
		log.Print(err)
	}
}

func (b *book) sign(w http.ResponseWriter, r *http.Request) {
	r.Body = http.MaxBytesReader(w, r.Body, 16*maxMessage)
	message := strings.TrimSpace(r.FormValue("message"))
	if message == "" || len([]rune(message)) > maxMessage {
		http.Error(w, "Send a form with a message of up to 1000 characters.", http.StatusBadRequest)
		return
	}
	if err := b.add(entry{At: time.Now(), Message: message}); err != nil {
		fail(w, err)
		return
	}
	log.Print("signed")
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func fail(w http.ResponseWriter, err error) {
	log.Print(err)
	http.Error(w, "The guestbook cannot be opened.", http.StatusInternalServerError)
}

func (b *book) read() (entries []entry, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, err := os.ReadFile(b.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for line := range bytes.Lines(data) {
		var e entry
		if json.Unmarshal(line, &e) == nil { // A power cut can tear a line.
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (b *book) add(e entry) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	f, err := os.OpenFile(b.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(e), f.Sync(), f.Close())
}

func main() {
	b := &book{started: time.Now(), path: filepath.Join(os.Getenv("DATA_DIR"), "entries.jsonl")}
	http.HandleFunc("GET /{$}", b.show)
	http.HandleFunc("POST /{$}", b.sign)
	server := &http.Server{
		Addr:              net.JoinHostPort(cmp.Or(os.Getenv("HOST"), "127.0.0.1"), cmp.Or(os.Getenv("PORT"), "3000")),
		ReadHeaderTimeout: 10 * time.Second,
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	go func() {
		log.Print("listening on ", server.Addr)
		if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
			log.Fatal(err)
		}
	}()
	<-ctx.Done()
	if err := server.Shutdown(context.Background()); err != nil {
		log.Print(err)
	}
}
