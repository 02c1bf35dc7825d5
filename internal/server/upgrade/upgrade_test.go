package upgrade_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	listenerKey = "http"
	server      = name.ID(7)
)

// TestMain makes the test binary its own successor. The offer's Config says at which step that fails, if any.
func TestMain(m *testing.M) {
	old, err := upgrade.Inherited()
	if err == nil && old == nil {
		m.Run()
		return
	}
	if err == nil {
		err = succeed(old)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "torpor:", err)
		os.Exit(1)
	}
}

// succeed takes over, and tells one client what it has inherited once the old process has let go of the server.
func succeed(old *upgrade.Predecessor) error {
	switch old.Offer.Config {
	case "check":
		return errors.New("the settings are wrong")
	case "crash":
		os.Exit(3)
	case "hang":
		time.Sleep(time.Hour)
	}
	var sockets upgrade.Sockets
	lock, err := old.TakeOver("new", &sockets)
	if err != nil {
		return err
	}
	if old.Offer.Config == "start" {
		return errors.New("the journal is damaged")
	}
	l, err := sockets.Listen(listenerKey, func() (net.Listener, error) { return nil, errors.New("no listener was inherited") })
	if err = cmp.Or(err, old.Serving()); err != nil {
		return err
	}
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() { old.Follow(context.Background(), upgrade.WorkListener{InFlight: func(map[name.ID]int) {}}) })
	old.EndStreams(server)
	old.AwaitDone(context.Background(), server)

	conn, err := l.Accept()
	if err != nil {
		return err
	}
	locked, err := io.ReadAll(lock)
	_, failure := fmt.Fprintf(conn, "from %s, with %s, stopping %t", old.Offer.Version, locked, old.Stopping(server))
	return errors.Join(err, failure, conn.Close())
}

func start(ctx context.Context, failAt string) (*upgrade.Successor, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return upgrade.Start(ctx, binary, upgrade.Offer{Version: "old", Config: failAt})
}

// surrendered returns the sockets of a process that has stopped accepting, and a client that has connected since.
func surrendered(t *testing.T) (*upgrade.Sockets, net.Conn) {
	sockets := new(upgrade.Sockets)
	l, err := sockets.Listen(listenerKey, func() (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") })
	check.OK(t, err)
	check.OK(t, sockets.Duplicate())
	sockets.Surrender()
	client, err := net.Dial("tcp", l.Addr().String())
	check.OK(t, err)
	check.OK(t, client.SetDeadline(time.Now().Add(time.Minute))) // The test must end even if nobody accepts.
	t.Cleanup(func() {
		sockets.CloseSpare()
		check.OK(t, client.Close())
	})
	return sockets, client
}

func openLock(t *testing.T) *os.File {
	lock, err := os.Open(check.Write(t, t.TempDir(), "lock", "the lock"))
	check.OK(t, err)
	t.Cleanup(func() { check.OK(t, lock.Close()) })
	return lock
}

func TestSuccessorGetsTheListenersTheLockAndTheWorkUnderWay(t *testing.T) {
	t.Parallel()
	successor, err := start(t.Context(), "")
	check.OK(t, err)
	defer successor.Abort()
	check.Equal(t, "its version", successor.Version, "new")
	sockets, client := surrendered(t)
	handoff := upgrade.HandoffState{Stopping: []name.ID{server}}
	handoff.InFlight = map[name.ID]int{server: 1}
	check.OK(t, successor.HandOff(t.Context(), sockets, openLock(t), handoff))
	check.Equal(t, "it has told its process id", successor.PID != 0, true)

	var ended []name.ID
	var following sync.WaitGroup
	following.Go(func() {
		successor.Follow(func(id name.ID) {
			ended = append(ended, id)
			successor.Report(upgrade.Work{})
		})
	})
	answer, err := io.ReadAll(client)
	check.OK(t, errors.Join(err, successor.Close()))
	following.Wait()
	check.Equal(t, "answer to the client that waited", string(answer), "from old, with the lock, stopping true")
	check.Equal(t, "servers whose streams were to end", ended, []name.ID{server})
}

func TestSuccessorThatFailsItsCheckIsQuoted(t *testing.T) {
	t.Parallel()
	for failAt, want := range map[string]string{
		"check": "did not pass its own check: the settings are wrong",
		"crash": "did not pass its own check: it ended with exit status 3",
	} {
		_, err := start(t.Context(), failAt)
		check.Contains(t, fmt.Sprint(err), want)
	}
	_, err := upgrade.Start(t.Context(), filepath.Join(t.TempDir(), "absent"), upgrade.Offer{})
	check.Contains(t, fmt.Sprint(err), "start the new binary", "no such file")
}

func TestSuccessorThatHangsIsGivenUp(t *testing.T) {
	t.Parallel()
	tooLong := errors.New("it took too long")
	ctx, cancel := context.WithTimeoutCause(t.Context(), 100*time.Millisecond, tooLong)
	defer cancel()
	if _, err := start(ctx, "hang"); !errors.Is(err, tooLong) {
		t.Errorf("got %v, want %v", err, tooLong)
	}
}

func TestClientThatWaitsOutAFailedHandoffIsNotLost(t *testing.T) {
	t.Parallel()
	successor, err := start(t.Context(), "start")
	check.OK(t, err)
	sockets, client := surrendered(t)
	err = successor.HandOff(t.Context(), sockets, openLock(t), upgrade.HandoffState{})
	check.Equal(t, "error", fmt.Sprint(err), "the journal is damaged")

	l, err := sockets.Listen(listenerKey, func() (net.Listener, error) { return nil, errors.New("the listener is gone") })
	check.OK(t, err)
	conn, err := l.Accept()
	check.OK(t, err)
	check.Equal(t, "who was accepted", conn.RemoteAddr().String(), client.LocalAddr().String())
	check.OK(t, errors.Join(conn.Close(), l.Close()))
}

func TestForwardedCallSaysSoIfTheNewProcessDoesNotAnswer(t *testing.T) {
	t.Parallel()
	w := httptest.NewRecorder()
	upgrade.Forward(filepath.Join(t.TempDir(), "absent.sock")).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/v1/instances", nil))
	check.Equal(t, "status", w.Code, http.StatusServiceUnavailable)
	check.Contains(t, w.Body.String(), "the node is being upgraded")
}

func TestPassedListenersMustBeForThisProcessAndHaveNames(t *testing.T) {
	for what, c := range map[string]struct {
		pid              int
		count, complaint string
	}{
		"for the parent": {os.Getppid(), "1", "<nil>"},
		"none":           {os.Getpid(), "0", "<nil>"},
		"one is unnamed": {os.Getpid(), "2", "give each listener a name"},
	} {
		t.Setenv("LISTEN_PID", strconv.Itoa(c.pid))
		t.Setenv("LISTEN_FDS", c.count)
		t.Setenv("LISTEN_FDNAMES", "http")
		passed, err := upgrade.TakePassed()
		check.Contains(t, fmt.Sprint(err), c.complaint)
		check.Equal(t, what+": listeners", passed, nil)
		check.Equal(t, what+": what a child would inherit", os.Getenv("LISTEN_PID")+os.Getenv("LISTEN_FDS")+os.Getenv("LISTEN_FDNAMES"), "")
	}
}
