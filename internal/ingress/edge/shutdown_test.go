package edge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (s *site) awaitPeers(what string, count int, counts func(*connection) bool) {
	s.t.Helper()
	for deadline := time.Now().Add(timeout); ; time.Sleep(time.Millisecond) {
		got := 0
		s.server.table.mu.Lock()
		for p := range s.server.table.all {
			if counts(p) {
				got++
			}
		}
		s.server.table.mu.Unlock()
		if got == count {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("%d connections are %s, want %d", got, what, count)
		}
	}
}

func TestShutdownServesEveryConnectionThatWasAccepted(t *testing.T) {
	s := newSite(t, "")
	s.open(echo)
	idle := s.send("GET /", "", "")
	slow := s.send("GET /", "", "")
	silent := s.dial("tcp", s.addr)
	s.expect(idle, 200, "", "GET")
	s.expect(slow, 200, "", "GET")
	s.awaitPeers("quiet", 3, (*connection).isQuiet)
	_, _ = io.WriteString(slow, "PO")
	_ = s.listener.Close()

	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	var shutdown sync.WaitGroup
	shutdown.Go(func() { s.server.Shutdown(ctx) })
	if _, err := idle.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Fatalf("the idle connection got %v, want its end", err)
	}
	ask(slow, "ST /", "", "late")
	s.expect(slow, 200, "", "POST late")
	ask(silent, "POST /", "", "later")
	s.expect(silent, 200, "", "POST later")
	shutdown.Wait()
	if ctx.Err() != nil {
		t.Error("the shutdown did not end with its last request")
	}
}

func TestShutdownDoesNotWaitForAnIdleHTTP2Connection(t *testing.T) {
	s := newSite(t, "")
	h2c := &http.Transport{Protocols: new(http.Protocols)}
	h2c.Protocols.SetUnencryptedHTTP2(true)
	resp, err := (&http.Client{Transport: h2c}).Get("http://" + s.addr + healthPath)
	if err != nil {
		t.Fatal(err)
	}
	_ = resp.Body.Close()
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	s.server.Shutdown(ctx)
	if ctx.Err() != nil {
		t.Error("it waited")
	}
}

func TestKeptStreamThatTheEdgeEndsIsNoVisit(t *testing.T) {
	s := newSite(t, "sleep.streams = 'keep'")
	s.open(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	awaitKept := func(count int) {
		for deadline := time.Now().Add(timeout); s.gate.Observe().Kept != count; time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the gate never had %d kept streams", count)
			}
		}
	}
	s.send("GET /", "", "")
	awaitKept(1)
	opened := s.gate.Observe().LastVisit
	s.server.EndStreams()
	awaitKept(0)
	check.Equal(t, "the last visit", s.gate.Observe().LastVisit, opened)
}
