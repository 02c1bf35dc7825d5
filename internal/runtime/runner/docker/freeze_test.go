package docker_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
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

// overhear notes each change that the engine has made, and has an inspection agree with the refusals.
func (e *laggard) overhear(reply *http.Response) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch dir, call := path.Split(reply.Request.URL.Path); {
	case reply.StatusCode == http.StatusNoContent && (call == "pause" || call == "unpause"):
		e.paused, e.refusals = call == "pause", 3
	case call == "json" && strings.Contains(dir, "/containers/"):
		body, err := io.ReadAll(reply.Body)
		_ = reply.Body.Close() // All of it has been read.
		reply.Body = io.NopCloser(bytes.NewReader(pausedField.ReplaceAll(body, fmt.Appendf(nil, `"Paused":%t`, e.shown()))))
		reply.Header.Del("Content-Length")
		return err
	}
	return nil
}

// start starts the app behind a shell, which does not pass a signal on.
func (e *laggard) start(t *testing.T) (*runnertest.Suite, runner.Launch) {
	engine := dockertest.Need(t)
	relay := engine.Relay()
	e.engine, relay.ModifyResponse = relay, e.overhear
	t.Setenv("DOCKER_HOST", engine.Serve(e))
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
	expect(false, l.Stop(t.Context(), "TERM", runnertest.Timeout))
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

func TestContainerThatWasUnpausedByHandCountsAsThawed(t *testing.T) {
	t.Parallel()
	engine := dockertest.Need(t)
	image := appImage(t, engine)
	s := runnertest.NewInImage(t, image, openOn(engine))
	l := s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	s.Check(l.Freeze())
	own, err := engine.ContainerList(t.Context(), client.ContainerListOptions{Filters: client.Filters{}.Add("ancestor", image)})
	s.Check(err)
	_, err = engine.ContainerUnpause(t.Context(), own.Items[0].ID, client.ContainerUnpauseOptions{})
	s.Check(err)
	s.Check(l.Thaw())
	s.Check(s.Greet(l))
}
