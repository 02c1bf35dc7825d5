package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestPostsEndTheirConnectionsCleanlyAndKeepNoPorts(t *testing.T) {
	const posts = 50
	ends := make(chan error, posts)
	app := serveRaw(t, func(conn *net.TCPConn, r *bufio.Reader) {
		_, err := http.ReadRequest(r)
		for ; err == nil; _, err = http.ReadRequest(r) {
			_, _ = io.WriteString(conn, okResponse)
		}
		_ = conn.Close()
		ends <- err
	})
	conn, r := sendRaw(t, newFront(t, app, manifest.HTTP).addr, "")
	for range posts {
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n\r\n")
		readResponse(t, r)
	}
	for range posts - 1 {
		if err := <-ends; !errors.Is(err, io.EOF) {
			t.Fatalf("the app read %v, want the end of file", err)
		}
	}
	table, err := os.ReadFile("/proc/net/tcp")
	check.OK(t, err)
	const timeWait = "06"
	// An earlier listener on the port may have left a few.
	if kept := strings.Count(string(table), fmt.Sprintf(" 0100007F:%04X %s ", netip.MustParseAddrPort(app).Port(), timeWait)); kept > posts/2 {
		t.Errorf("%d ports are kept after %d requests", kept, posts)
	}
}
