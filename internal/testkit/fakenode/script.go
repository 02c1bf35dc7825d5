package fakenode

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// stepTime is how long the scripted app takes to listen, to migrate and to stop, so that requests can arrive meanwhile.
const stepTime = 10 * time.Millisecond

// switches holds the switches of every app. The zero value has all of them off.
type switches struct {
	mu      sync.Mutex // guards the rest
	on      map[string]bool
	changed chan struct{} // closed at the next change; nil if nobody waits
}

func (s *switches) set(app, key string, on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.on == nil {
		s.on = make(map[string]bool)
	}
	s.on[app+" "+key] = on
	s.announce()
}

func (s *switches) clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.on)
	s.announce()
}

func (s *switches) announce() {
	if s.changed != nil {
		close(s.changed)
	}
	s.changed = nil
}

// read reports whether any of an app's keys is on, and returns a channel that is closed when that may have changed.
func (s *switches) read(app string, keys ...string) (on bool, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return slices.ContainsFunc(keys, func(key string) bool { return s.on[app+" "+key] }), s.changed
}

// scripted is a process of the scripted app. It does what the end-to-end tests' app does,
// and takes its role from its label, whatever its command is.
type scripted struct {
	*Process
	node *Node
	env  map[string]string
}

func (n *Node) script(p *Process) int {
	s := scripted{Process: p, node: n, env: p.Environment()}
	// Nothing real is instant, and the node tells a failure from the change that caused it by their times.
	if p.Stdio == nil && !p.Sleep(time.Millisecond) {
		return 1
	}
	switch p.Label.Role {
	case lifecycle.RoleServer:
		return s.serve()
	case lifecycle.RoleWorker:
		return s.work()
	case lifecycle.RoleMigration:
		return s.migrate()
	case lifecycle.RoleJob:
		return s.runJob()
	case lifecycle.RoleBuild:
		return s.build()
	case lifecycle.RoleCheck:
		s.record("check", "")
		return s.failIf("unready", "not yet")
	default:
		return s.printVariable()
	}
}

func (s scripted) read(key string) (bool, <-chan struct{}) {
	return s.node.switches.read(s.env[appVariable], key, key+"@"+s.env["TORPOR_RELEASE"], key+"@"+s.env["TORPOR_INSTANCE"])
}

func (s scripted) isOn(key string) bool {
	on, _ := s.read(key)
	return on
}

// waitWhile waits until a switch is off, and reports whether that came before the end of ctx.
func (s scripted) waitWhile(ctx context.Context, key string) bool {
	for on, changed := s.read(key); on && ctx.Err() == nil; on, changed = s.read(key) {
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// failIf returns an exit status, which is 1 if the switch is on.
func (s scripted) failIf(key, complaint string) int {
	if !s.isOn(key) {
		return 0
	}
	s.Print(complaint)
	return 1
}

// record appends a line to the file "record" in the data directory.
func (s scripted) record(kind, detail string) {
	if s.Alive.Err() != nil || s.isOn("stateless") {
		return
	}
	f, err := os.OpenFile(filepath.Join(s.env["DATA_DIR"], "record"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err == nil {
		_, err = fmt.Fprintf(f, "%d %s %s %s\n", s.PID, s.env["TORPOR_RELEASE"], kind, detail)
		err = errors.Join(err, f.Close())
	}
	if err != nil {
		s.node.t.Errorf("%s of %s cannot use its data: %v", s.Label.Role, s.Label.Instance, err)
	}
}

// enter records the start of a role. It first records "mixed" if another release is running on
// the data, and "overlap" if a process is there that the role must not share the data with.
func (s scripted) enter(kind, detail string) (isAlone bool) {
	isAlone = true
	isExclusive := func(r lifecycle.Role) bool { return r == lifecycle.RoleServer || r == lifecycle.RoleMigration }
	for _, other := range s.node.machine.running() {
		if other == s.Process || other.Label.InstanceID != s.Label.InstanceID {
			continue
		}
		own, its := s.Label.Role, other.Label.Role
		if isExclusive(own) && isExclusive(its) || own == lifecycle.RoleWorker && its == own {
			isAlone = false
			s.record("overlap", "")
		}
		if other.Label.Version.Release != s.Label.Version.Release {
			s.record("mixed", fmt.Sprintf("%s beside %s", kind, other.Label.Version.Release))
		}
	}
	s.record(kind, detail)
	return isAlone
}

func (s scripted) serve() int {
	isAlone := s.enter("start", s.env["TORPOR_RELEASE"])
	if s.isOn("fail") || s.env["BROKEN"] != "" {
		s.Print("told to fail")
		return 1
	}
	if s.isOn("jealous") && !isAlone {
		s.Print("the data is locked")
		return 1
	}
	if s.Sleep(stepTime) && s.waitWhile(s.Signalled, "deaf") {
		s.Listen(s)
		s.record("listen", "")
	}
	<-s.Signalled.Done()
	s.record("signal", "")
	s.Sleep(stepTime)
	s.waitWhile(s.Alive, "linger")
	s.record("exit", "")
	return 0
}

func (s scripted) work() int {
	s.enter("worker", s.env["TORPOR_RELEASE"])
	if status := s.failIf("worker-fail", "the worker was told to fail"); status != 0 {
		return status
	}
	<-s.Signalled.Done()
	s.record("worker-signal", "")
	s.waitWhile(s.Alive, "worker-linger")
	s.record("worker-exit", "")
	return 0
}

// build leaves a file in the app's cache, as real builds do.
func (s scripted) build() int {
	s.Print("building")
	if err := os.WriteFile(filepath.Join(s.env["CACHE_DIR"], "cached"), nil, 0o644); err != nil {
		s.Print(err.Error())
		return 1
	}
	s.waitWhile(s.Signalled, "build-hold")
	return 0
}

func (s scripted) migrate() int {
	s.enter("migrate", "")
	if !s.Sleep(stepTime) || !s.waitWhile(s.Signalled, "migrate-hold") {
		return s.dieOfSignal()
	}
	s.negateNumbers()
	status := s.failIf("migrate-fail", "the migration was told to fail")
	if status == 0 {
		s.record("migrated", "")
	}
	return status
}

func (s scripted) runJob() int {
	s.enter("job", s.env["TORPOR_SCHEDULE"])
	s.Print("the job has begun")
	if !s.waitWhile(s.Signalled, "hold") {
		return s.dieOfSignal()
	}
	s.record("job-end", "")
	if s.isOn("job-fail") {
		return 7
	}
	return 0
}

func (s scripted) dieOfSignal() int {
	s.end(runner.Exit{Known: true, Signal: "SIGTERM"})
	return 1
}

// printVariable is every command of `torpor exec`. It prints the variable that its last argument names. Fake
// time stands still during an exec, because the API reads real pipes, so the instance must be awake already.
func (s scripted) printVariable() int {
	if _, err := fmt.Fprintln(s.Stdio[1], s.env[s.Command.Args[len(s.Command.Args)-1]]); err != nil {
		return 1
	}
	return 0
}

func (s scripted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("App-Pid", strconv.Itoa(s.PID))
	w.Header().Set("App-Release", s.env["TORPOR_RELEASE"])
	_, _ = io.Copy(io.Discard, r.Body) // The visitor may have gone.
	switch query := r.URL.Query(); {
	case r.UserAgent() == "torpor-probe" && s.isOn("unready"):
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/env":
		_ = json.NewEncoder(w).Encode(s.env) // The visitor may have gone.
	case r.URL.Path == "/deliver":
		s.record("delivery", query.Get("n"))
	case r.URL.Path == "/append":
		s.writeWords(query.Get("file"), append(s.readWords(query.Get("file")), query.Get("word")))
	case r.URL.Path == "/read":
		_, _ = io.WriteString(w, strings.Join(s.readWords(query.Get("file")), " ")) // The visitor may have gone.
	case r.URL.Path == "/say":
		s.Print(query.Get("text"))
	case r.URL.Path == "/crash":
		s.end(runner.Exit{Known: true, Status: 3})
		panic(http.ErrAbortHandler)
	case r.URL.Path == "/tick":
		s.record("tick", "")
		s.waitWhile(s.Signalled, "hold")
		s.record("tick-end", "")
		if status, err := strconv.Atoi(query.Get("code")); err == nil {
			w.WriteHeader(status)
		}
	default:
		_, _ = io.WriteString(w, s.env["TORPOR_INSTANCE"]) // The visitor may have gone.
	}
}
