// Package runnertest has the tests that every [runner.Runner] must pass.
//
// The app under test is the test binary itself, so call [App] first in TestMain.
package runnertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// Timeout only keeps a broken test from hanging. It allows for an emulated guest on a slow, busy machine.
const Timeout = 3 * time.Minute

// Open returns a function that opens a runner on one fresh state. Each call
// after the first stands for a node that has taken over.
type Open func(*testing.T) func() runner.Runner

// Run tests the runners that open gives.
func Run(t *testing.T, open Open) { RunInImage(t, "", open) }

// RunInImage is Run for containers, unless image is empty. The image must have /bin/sh and the test binary.
func RunInImage(t *testing.T, image string, open Open) {
	for what, test := range map[string]func(*Suite){
		"reports the exit and the output":         reportsExit,
		"leaves nothing of a start that failed":   cleansUpFailedStart,
		"connects in each way of listening":       connects,
		"signals a server behind a shell wrapper": signalsBehindWrapper,
		"kills what ignores the signal":           killsAfterGrace,
		"is not gone while a descendant runs":     outlivesLeader,
		"a successor adopts it and loses no line": adopts,
		"a successor finds one that ended unseen": findsEnded,
		"a successor thaws it, as does a stop":    freezes,
		"keeps what is written to /dev/stderr":    keepsNamedStreams,
		"is killed before the node for memory":    goesFirst,
		"is busy only while a descendant works":   showsBusy,
		"a command that is cancelled is killed":   cancelsRun,
	} {
		t.Run(what, func(t *testing.T) {
			t.Parallel()
			test(NewInImage(t, image, open))
		})
	}
}

// Suite is one test's runner, with helpers that an implementation's own tests may use too.
type Suite struct {
	*testing.T
	Runner runner.Runner
	reopen func() runner.Runner
	image  string // empty for processes

	mu     sync.Mutex
	output []string
}

// New returns a suite on a fresh state.
func New(t *testing.T, open Open) *Suite { return NewInImage(t, "", open) }

// NewInImage is New for containers, of an image as for [RunInImage].
func NewInImage(t *testing.T, image string, open Open) *Suite {
	s := &Suite{T: t, reopen: open(t), image: image}
	s.TakeOver()
	return s
}

// Check fails the test if there is an error.
func (s *Suite) Check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// TakeOver replaces the runner with its successor, and returns what that found.
func (s *Suite) TakeOver() []runner.Launch {
	s.Helper()
	s.Runner = s.reopen()
	found, err := s.Runner.Recover(s.Context())
	s.Check(err)
	return found
}

// Spec returns the spec of a shell script, in which $APP runs the test's app.
func (s *Suite) Spec(script string, listen manifest.Listen) runner.Spec {
	self, err := os.Executable()
	s.Check(err)
	spec := runner.Spec{
		Label:   runner.Label{ID: name.NewID(), Role: lifecycle.RoleServer, Instance: "blog"},
		Command: manifest.Command{Shell: script}, Dir: "/", Listen: listen,
		Env: []string{"PATH=/usr/bin:/bin", "APP=" + self, appVariable + "=1", "GORACE=atexit_sleep_ms=0"},
	}
	if s.image != "" {
		spec.Container, spec.Port = &runner.Container{Image: s.image, PlainAddress: true}, 8080
	}
	return spec
}

// Start starts a launch, which the test's cleanup removes.
func (s *Suite) Start(spec runner.Spec) runner.Launch {
	s.Helper()
	l, err := s.Runner.Start(s.Context(), spec)
	s.Check(err)
	s.Cleanup(func() {
		s.Check(l.Stop(context.Background(), "KILL", 0))
		_ = l.Remove() // The test may have done so.
	})
	return l
}

// Await waits until cond holds.
func (s *Suite) Await(what string, cond func() bool) {
	s.Helper()
	for deadline := time.Now().Add(Timeout); !cond(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("gave up waiting for %s; the output is %q", what, s.output)
		}
	}
}

func (s *Suite) collect(_ time.Time, lines []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.output = append(s.output, lines...)
}

// AwaitLine waits until the launch has printed line.
func (s *Suite) AwaitLine(l runner.Launch, line string) {
	s.Helper()
	s.Await("the line "+line, func() bool {
		s.Check(l.CopyOutput(s.collect))
		return slices.Contains(s.output, line)
	})
}

// dial tries again after [runner.ErrBusy], which a stall of the machine can cause.
func (s *Suite) dial(l runner.Launch) (conn net.Conn, err error) {
	s.Helper()
	s.Await("room in its backlog", func() bool {
		conn, err = l.Dial(s.Context())
		return !errors.Is(err, runner.ErrBusy)
	})
	return conn, err
}

// Greet connects to the test's app, which greets back.
func (s *Suite) Greet(l runner.Launch) error {
	conn, err := s.dial(l)
	if err != nil {
		return err
	}
	s.Check(conn.SetDeadline(time.Now().Add(Timeout)))
	reply, err := io.ReadAll(conn)
	if err := errors.Join(err, conn.Close()); err != nil || string(reply) != greeting {
		return fmt.Errorf("got %q: %w", reply, err)
	}
	return nil
}

func (s *Suite) expectGone(l runner.Launch, want bool) {
	s.Helper()
	if gone, err := l.Gone(); gone != want || err != nil {
		s.Fatalf("gone is %v (%v), want %v", gone, err, want)
	}
}

func (s *Suite) expectNothingLeft() {
	s.Helper()
	if found := s.TakeOver(); len(found) > 0 {
		s.Errorf("a successor found %+v", found[0].Label())
	}
}

func reportsExit(s *Suite) {
	exit, err := runner.Run(s.Context(), s.Runner, s.Spec(`echo out; echo err >&2; printf unfinished; exit 3`, ""), s.collect)
	if s.image != "" { // The engine reads the two streams apart.
		text := strings.Join(s.output, " ")
		s.output = slices.DeleteFunc([]string{"out", "err", "unfinished"}, func(word string) bool { return strings.Count(text, word) != 1 })
	}
	if err != nil || exit.String() != "exited with status 3" || !slices.Equal(s.output, []string{"out", "err", "unfinished"}) {
		s.Errorf("it %s (%v) after %q", exit, err, s.output)
	}
	if exit, err := runner.Run(s.Context(), s.Runner, s.Spec(`kill -9 $$`, ""), s.collect); s.image == "" && exit.String() != "was killed by SIGKILL" {
		s.Errorf("it %s (%v)", exit, err)
	}
	s.expectNothingLeft()
}

func cleansUpFailedStart(s *Suite) {
	spec := s.Spec("", manifest.ListenPort)
	spec.Command = manifest.Command{Args: []string{"no-such-program"}}
	if _, err := s.Runner.Start(s.Context(), spec); err == nil || !strings.Contains(err.Error(), "command not found") || !strings.Contains(err.Error(), "no-such-program") {
		s.Errorf("got %v", err)
	}
	s.expectNothingLeft()
}

func connects(s *Suite) {
	ways := []manifest.Listen{manifest.ListenPort, manifest.ListenUnix, manifest.ListenFD}
	if s.image != "" {
		ways = ways[:1]
	}
	for _, listen := range ways {
		l := s.Start(s.Spec(`exec "$APP"`, listen))
		s.Await("a greeting over "+string(listen), func() bool { return s.Greet(l) == nil })
		s.Check(l.Stop(s.Context(), "TERM", Timeout))
		s.Await("a refusal over "+string(listen), func() bool { return errors.Is(s.Greet(l), runner.ErrNotListening) })
	}
}

func signalsBehindWrapper(s *Suite) {
	l := s.Start(s.Spec(`"$APP" regroup; echo after`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	s.Check(s.Greet(l))
	s.Check(l.Stop(s.Context(), "TERM", Timeout))
	s.expectGone(l, true)
	s.AwaitLine(l, "terminated")
}

func killsAfterGrace(s *Suite) {
	l := s.Start(s.Spec(`"$APP" stubborn daemon & wait`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	const grace = 100 * time.Millisecond
	began := time.Now()
	s.Check(l.Stop(s.Context(), "TERM", grace))
	if took := time.Since(began); took < grace {
		s.Errorf("it was killed after %v of a %v grace", took, grace)
	}
	s.expectGone(l, true)
	if err := s.Greet(l); !errors.Is(err, runner.ErrNotListening) {
		s.Errorf("got %v", err)
	}
}

func outlivesLeader(s *Suite) {
	l := s.Start(s.Spec(`"$APP" daemon &`, manifest.ListenPort))
	<-l.Exited()
	if s.image != "" { // Nothing outlives a container's first process.
		s.expectGone(l, true)
		return
	}
	s.AwaitLine(l, "listening")
	s.expectGone(l, false)
	s.Check(l.Stop(s.Context(), "TERM", Timeout))
	s.AwaitLine(l, "terminated")
}

func adopts(s *Suite) {
	before := s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
	s.AwaitLine(before, "listening")
	found := s.TakeOver()
	if len(found) != 1 || !reflect.DeepEqual(found[0].Label(), before.Label()) {
		s.Fatalf("found %v", found)
	}
	l := found[0]
	s.Check(s.Greet(l))
	s.expectGone(l, false)
	s.Check(l.Stop(s.Context(), "TERM", Timeout))
	s.AwaitLine(l, "terminated")
	if want := []string{"listening", "terminated"}; !slices.Equal(s.output, want) {
		s.Errorf("the output is %q, want %q", s.output, want)
	}
	s.Check(l.Remove())
	s.expectNothingLeft()
}

func freezes(s *Suite) {
	before := s.Start(s.Spec(`"$APP"; echo after`, manifest.ListenPort))
	s.AwaitLine(before, "listening")
	s.Check(errors.Join(before.Thaw(), before.Freeze(), before.Freeze()))
	s.Await("it to say nothing", func() bool {
		conn, err := s.dial(before)
		s.Check(err)
		defer func() { _ = conn.Close() }()
		s.Check(conn.SetDeadline(time.Now().Add(200 * time.Millisecond)))
		_, err = conn.Read(make([]byte, 1))
		return errors.Is(err, os.ErrDeadlineExceeded)
	})
	l := s.TakeOver()[0]
	s.Check(errors.Join(l.Thaw(), l.Thaw()))
	s.Check(s.Greet(l))
	s.Check(l.Freeze())
	s.Check(l.Stop(s.Context(), "TERM", Timeout))
	s.AwaitLine(l, "terminated")
	s.Check(errors.Join(l.Freeze(), l.Remove()))
	s.expectNothingLeft()
}

func findsEnded(s *Suite) {
	<-s.Start(s.Spec(`echo last words`, "")).Exited()
	found := s.TakeOver()
	if len(found) != 1 {
		s.Fatalf("found %v", found)
	}
	<-found[0].Exited()
	s.expectGone(found[0], true)
	s.AwaitLine(found[0], "last words")
}

func cancelsRun(s *Suite) {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	_, err := runner.Run(ctx, s.Runner, s.Spec(`"$APP" stubborn`, manifest.ListenPort), func(time.Time, []string) { cancel() })
	if !errors.Is(err, context.Canceled) {
		s.Errorf("got %v", err)
	}
	s.expectNothingLeft()
}

func keepsNamedStreams(s *Suite) {
	_, err := runner.Run(s.Context(), s.Runner, s.Spec(`echo one; echo two >/dev/stderr; echo three >/dev/stdout`, ""), s.collect)
	if s.image != "" { // The engine reads the two streams apart.
		slices.SortFunc(s.output, func(a, b string) int { return strings.Index("one two three", a) - strings.Index("one two three", b) })
	}
	if err != nil || !slices.Equal(s.output, []string{"one", "two", "three"}) {
		s.Errorf("the output is %q (%v)", s.output, err)
	}
}

func goesFirst(s *Suite) {
	require.Part(s, runtime.GOOS == "linux", "Linux")
	const child = `(until read score </proc/self/oom_score_adj && [ $score = 1000 ]; do :; done; echo marked) & wait`
	s.AwaitLine(s.Start(s.Spec(child, "")), "marked")
}

func showsBusy(s *Suite) {
	require.Part(s, runtime.GOOS == "linux", "Linux")
	spinner := s.Start(s.Spec(`(echo spinning; while :; do :; done) & wait`, ""))
	s.AwaitLine(spinner, "spinning")
	gauge := spinner.(runner.Gauge)
	if !gauge.IsBusy() {
		s.Error("a launch whose child spins is not busy")
	}
	before, err := gauge.Work()
	s.Check(err)
	s.Await("the child's CPU time to be counted", func() bool {
		after, err := gauge.Work()
		s.Check(err)
		return after.CPU > before.CPU
	})
	s.Check(spinner.Stop(s.Context(), "KILL", 0))

	server := s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
	s.AwaitLine(server, "listening")
	s.Await("the server to be at rest", func() bool { return !server.(runner.Gauge).IsBusy() })
}
