package edge

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/accesslog"
	"github.com/torpor-host/torpor/internal/store/logs"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// firstEntry waits for the access log's first line.
func (s *site) firstEntry() (entry accesslog.Entry) {
	s.t.Helper()
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		text, _ := os.ReadFile(s.accessLog)
		if line, _, whole := strings.Cut(string(text), "\n"); whole {
			check.OK(s.t, json.Unmarshal([]byte(line), &entry))
			return entry
		}
	}
	s.t.Fatal("the access log is empty")
	return entry
}

func (s *site) logged() []logs.Line {
	lines, err := s.server.cfg.Logs.Tail(instanceID, 100)
	check.OK(s.t, err)
	return lines
}

func TestCauseOfABadResponseIsLoggedAndHiddenFromTheVisitor(t *testing.T) {
	const cause = "too many transfer encodings"
	eachPath(t, func(t *testing.T, w remote) {
		s := w.newSite(t, "")
		s.openRaw("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\nTransfer-Encoding: chunked\n\n2\nhi\n0\n\n")
		for range causesEach + 5 {
			if h := s.expect(s.send("GET /rates?key=secret", "", ""), 502, "upstream", "broke off"); strings.Contains(fmt.Sprint(h), cause) {
				t.Fatalf("the visitor got %v", h)
			}
		}
		if entry := s.firstEntry(); entry.Reason != "upstream" || !strings.Contains(entry.Cause, cause) {
			t.Errorf("the access log has %+v", entry)
		}
		lines := s.logged()
		if len(lines) != causesEach || !strings.HasPrefix(lines[0].Text, "GET /rates failed: ") || !strings.Contains(lines[0].Text, cause) {
			t.Errorf("the log has %+v", lines)
		}
	})
}

func TestResponseThatTheAppCutsShortIsLogged(t *testing.T) {
	s := newSite(t, "")
	s.openRaw("HTTP/1.1 200 OK\nContent-Length: 10\n\nhalf")
	_, _ = io.ReadAll(bufio.NewReader(s.send("GET /", "", "")))
	if lines := s.logged(); len(lines) != 1 || !strings.Contains(lines[0].Text, "cut short: unexpected EOF") {
		t.Errorf("the log has %+v", lines)
	}
}

func TestCausesAreLimitedForTheNodeAndLoggedAgainLater(t *testing.T) {
	var limit causeLimit
	now := time.Now()
	for n := range causeInstances + 1 {
		if allowed, _ := limit.allow(name.Instance(fmt.Sprint("app", n)), now); allowed != (n < causeInstances) {
			t.Fatalf("instance %d: allowed is %v", n, allowed)
		}
	}
	if allowed, _ := limit.allow("another", now.Add(causeWindow)); !allowed {
		t.Error("nothing is logged in the next window")
	}
}
