package docker_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/torpor-host/torpor/internal/manifest"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runner/runnertest"
)

// laggard is the real engine with one container, but for whether that is paused:
// after each change it goes by the state before, until it has refused a few calls.
type laggard struct {
	engine      http.Handler
	cannotPause bool

	mu       sync.Mutex
	paused   bool // in truth
	refusals int  // to come
}

var pausedField = regexp.MustCompile(`"Paused":\w+`)

func (e *laggard) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := path.Base(r.URL.Path)
	if status := e.refusal(call); status != 0 {
		http.Error(w, call+" is refused", status)
		return
	}
	e.engine.ServeHTTP(w, r)
}

// refusal returns the status that a call is refused with, or 0.
func (e *laggard) refusal(call string) (status int) {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch shown := e.shown(); {
	case shown && (call == "pause" || call == "exec"):
		status = http.StatusConflict
	case !shown && call == "unpause", call == "pause" && (e.paused || e.cannotPause):
		status = http.StatusInternalServerError
	case call == "pause" || call == "unpause":
		e.paused, e.refusals = call == "pause", 3
	}
	if status != 0 && e.refusals > 0 {
		e.refusals--
	}
	return status
}

func (e *laggard) shown() bool { return e.paused != (e.refusals > 0) }

func (e *laggard) isPaused() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.paused
}

// misreport has an inspection agree with the refusals.
func (e *laggard) misreport(reply *http.Response) error {
	if call := reply.Request.URL.Path; !strings.Contains(call, "/containers/") || path.Base(call) != "json" {
		return nil
	}
	body, err := io.ReadAll(reply.Body)
	_ = reply.Body.Close() // All of it has been read.
	e.mu.Lock()
	defer e.mu.Unlock()
	reply.Body = io.NopCloser(bytes.NewReader(pausedField.ReplaceAll(body, fmt.Appendf(nil, `"Paused":%t`, e.shown()))))
	reply.Header.Del("Content-Length")
	return err
}

// start starts the app behind a shell, which does not pass a signal on.
func (e *laggard) start(t *testing.T) (*runnertest.Suite, runner.Launch) {
	engine := dockertest.Need(t)
	relay := engine.Relay()
	e.engine, relay.ModifyResponse = relay, e.misreport
	server := httptest.NewServer(e)
	t.Cleanup(server.Close)
	t.Setenv("DOCKER_HOST", "tcp://"+server.Listener.Addr().String())
	s := runnertest.NewInImage(t, appImage(t, engine), openOn(engine))
	l := s.Start(s.Spec(`"$APP"; echo after`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	return s, l
}

func TestEngineThatLagsLosesNoFreezeThawOrSignal(t *testing.T) {
	engine := new(laggard)
	s, l := engine.start(t)
	expect := func(paused bool, err error) {
		t.Helper()
		if engine.isPaused() != paused || err != nil {
			t.Fatalf("paused is %t (%v), want %t", !paused, err, paused)
		}
	}
	expect(true, l.Freeze())
	expect(true, l.Freeze())
	expect(false, l.Thaw())
	expect(true, l.Freeze())
	l = s.TakeOver()[0]
	expect(false, l.Thaw())
	s.Check(s.Greet(l))
	expect(true, l.Freeze())
	expect(false, l.Stop(t.Context(), "TERM", runnertest.Patience))
	s.AwaitLine(l, "terminated")
	s.Check(l.Remove())
}

func TestEngineThatCannotPauseLeavesItsContainerRunning(t *testing.T) {
	s, l := (&laggard{cannotPause: true}).start(t)
	if err := l.Freeze(); err == nil || !strings.Contains(err.Error(), "pause is refused") {
		t.Errorf("got %v", err)
	}
	s.Check(l.Thaw())
	s.Check(s.Greet(l))
}
