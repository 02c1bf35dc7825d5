package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// raw opens a connection to the node and sends text, whose lines end with newlines.
func (n *node) raw(text string) call {
	n.t.Helper()
	c := dial(n.t, n.Addr)
	// The node may refuse the request before all of it is written.
	_, _ = io.WriteString(c.conn, strings.ReplaceAll(text, "\n", "\r\n"))
	return c
}

// response returns the status and the reason of the next response.
func (c call) response() string {
	c.t.Helper()
	resp, err := http.ReadResponse(c.lines, nil)
	check.OK(c.t, err)
	_ = resp.Body.Close()
	return strings.TrimSpace(fmt.Sprint(resp.StatusCode, " ", resp.Header.Get("Torpor-Reason")))
}

// awaitEnd waits until the node has closed the connection.
func (c call) awaitEnd() {
	c.t.Helper()
	if _, err := io.Copy(io.Discard, c.lines); os.IsTimeout(err) {
		c.t.Fatal("the connection stays open")
	}
}

func (n *node) descriptors() int {
	n.t.Helper()
	entries, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", n.PID()))
	check.OK(n.t, err)
	return len(entries)
}

const getBlog = "GET / HTTP/1.1\nHost: blog.localhost\n\n"

func TestMalformedRequestsAreRefusedAndWakeNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.sleeper("blog")
	const post = "POST /deliver HTTP/1.1\nHost: blog.localhost\n"
	for request, want := range map[string]string{
		post + "Content-Length: 5\nTransfer-Encoding: chunked\n\n0\n\n":                                      "400 bad-request",
		post + "TRANSFER-ENCODING: chunked\nX: " + strings.Repeat("x", 9000) + "\ncontent-length:0\n\n0\n\n": "400 bad-request",
		"POST / HTTP/1.0\nHost: blog.localhost\nConnection: keep-alive\nTransfer-Encoding: chunked\n\n":      "400 bad-request",
		post + "Content-Length: 0\nContent-Length: 5\n\n":                                                    "400",
		post + "Content-Length: 5\nX:\n \nTransfer-Encoding: chunked\n\n0\n\n":                               "400 bad-request",
		post + strings.Repeat("X:\n", 1000) + "\n":                                                           "431",
		post + "Content-Length: +5\n\n":                                                                      "400",
		post + "Transfer-Encoding : chunked\n\n":                                                             "400",
		post + "Transfer-Encoding: gzip, chunked\n\n":                                                        "501",
		post + "Host: other.localhost\n\n":                                                                   "400",
		post + "X: " + strings.Repeat("x", 65<<10) + "\n\n":                                                  "431",
	} {
		c := n.raw(request + getBlog)
		check.Equal(t, fmt.Sprintf("answer to %.90q", request), c.response(), want)
		c.awaitEnd()
	}
	a.assertHistory("wake sleep")
	check.Equal(t, "a body that looks like a head", n.raw(post+"Transfer-Encoding: chunked\n\n11\nContent-Length: 1\n0\n\n").response(), "200")
}

func TestSlowHeadersAndHandshakesAreCutOff(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t, "--header-timeout", "100ms")
	for _, c := range []call{n.raw(""), n.raw("GET / HTTP/1.1\nHost: blog"), dial(t, e.addr)} {
		c.awaitEnd()
	}
}

func TestIdleConnectionsAndUnfinishedHeadersMakeRoomForVisitors(t *testing.T) {
	t.Parallel()
	const limit, largeHeaderLimit = 1000, 512
	n := startNode(t, "--max-connections", fmt.Sprint(limit), "--header-timeout", "1h")
	n.deploy("blog")
	own := n.descriptors() + 20

	var largeHeaders []call
	for range largeHeaderLimit/2 + 50 {
		largeHeaders = append(largeHeaders, n.raw("GET / HTTP/1.1\nX: "+strings.Repeat("x", 10<<10)), n.raw("GET / HTTP/1.1\n"+strings.Repeat("X:\n", 100)))
	}
	check.Equal(t, "answer to a visitor", n.raw(getBlog).response(), "200")
	eventually(t, "some unfinished headers are dropped", func() bool { return n.descriptors() <= own+largeHeaderLimit })
	for _, c := range largeHeaders {
		_ = c.conn.Close()
	}

	first, open := n.raw(""), make([]call, 0, 10_000)
	for i := range cap(open) {
		open = append(open, n.raw(""))
		if i >= 2*limit {
			_ = open[i-2*limit].conn.Close() // The node has closed this connection by now, and other tests need descriptors.
		}
		if i%limit == limit-1 {
			check.Equal(t, "answer to a visitor", n.raw(getBlog).response(), "200")
			check.Equal(t, "keeps to its limit", n.descriptors() <= own+limit, true)
		}
	}
	check.Equal(t, "answer to the first", first.response(), "503 overloaded")
	for _, c := range open {
		_ = c.conn.Close()
	}
}

func TestNodeOutOfDescriptorsStillAnswersAndRecovers(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--header-timeout", "1h")
	a := n.deploy("blog")
	var before unix.Rlimit
	check.OK(t, unix.Prlimit(n.PID(), unix.RLIMIT_NOFILE, nil, &before))
	check.OK(t, unix.Prlimit(n.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: uint64(n.descriptors()) + 80, Max: before.Max}, nil))
	answers := func() string {
		got := n.raw(getBlog).response()
		if got != "200" && got != "503 overloaded" {
			t.Fatalf("got %s", got)
		}
		return got
	}
	var flood []call
	for _, text := range []string{"", "POST /deliver HTTP/1.1\nHost: blog.localhost\nContent-Length: 9\n\n"} {
		for range 200 {
			flood = append(flood, n.raw(text))
			answers()
		}
		if text == "" {
			eventually(t, "idle connections give way", func() bool { return answers() == "200" })
		}
	}
	for _, c := range flood {
		_ = c.conn.Close()
	}
	eventually(t, "the app is served again", func() bool { return answers() == "200" })
	check.OK(t, unix.Prlimit(n.PID(), unix.RLIMIT_NOFILE, &before, nil))
	check.Contains(t, n.Output(), "too many open files")
	a.assertLife("start")
}

func TestFloodsOfUnknownHostsAndWaitersLeaveAnotherAppServing(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--max-waiting-instance", "5")
	other, a := n.deploy("other"), n.sleeper("blog")
	a.turnOn("unready")
	var waiters []call
	for range 5 {
		waiters = append(waiters, n.raw(getBlog))
	}
	a.awaitWaiting(len(waiters))
	for i := range 200 {
		r := n.send(http.MethodGet, fmt.Sprint("'onload='", i, strings.Repeat(".a", 10*i)), "/<script>", nil, browser...)
		answered(t, r, http.StatusNotFound, "unknown-host")
		check.Lacks(t, r.body, "onload")
		check.Lacks(t, r.body, "<script>")
		answered(t, a.get("/"), http.StatusServiceUnavailable, "overloaded")
	}
	other.visit("/")
	check.Lacks(t, n.Output(), "onload")
	a.turnOff("unready")
	for _, c := range waiters {
		check.Equal(t, "answer to a waiter", c.response(), "200")
	}
}
