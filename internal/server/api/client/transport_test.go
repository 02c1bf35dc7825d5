package client

import (
	"bufio"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/sys/socket"
)

func TestRefusalOfAnUploadIsHeardThoughTheUploadBreaks(t *testing.T) {
	dir := statedir.Dir(t.TempDir())
	if err := os.Mkdir(filepath.Dir(dir.Socket()), 0o700); err != nil {
		t.Fatal(err)
	}
	l, err := socket.ListenUnix(dir.Socket(), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = http.ReadRequest(bufio.NewReader(conn)) // The client checks all that matters.
			_, _ = io.WriteString(conn, "HTTP/1.1 409 Conflict\r\nContent-Length: 30\r\n\r\n"+`{"status":409,"detail":"down"}`)
			_ = conn.Close()
		}
	}()
	for range 40 {
		_, err := fetch[int](t.Context(), New(dir), call{method: http.MethodPost, path: "/", body: rand.Reader})
		if err == nil || err.Error() != "down" {
			t.Fatalf("got %v", err)
		}
	}
}
