package process

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestMain(m *testing.M) {
	BecomeOutputCopier()
	runnertest.App()
	m.Run()
}

func opener(cgroups bool) runnertest.Open { return openerWith(Config{NoCgroups: !cgroups}) }

func openerWith(base Config) runnertest.Open {
	return func(t *testing.T) func() runner.Runner {
		cfg := base
		cfg.Dir, cfg.Node = filepath.Join(t.TempDir(), "run"), name.NewID()
		var last *Runner
		t.Cleanup(func() {
			if err := last.Close(); err != nil {
				t.Error(err)
			}
			if last.cgroups != nil && last.cgroups.Root.ID() != 0 {
				t.Errorf("cgroup %s is left", last.cgroups.Root)
			}
		})
		return func() runner.Runner {
			var err error
			if last, err = Open(cfg); err != nil {
				t.Fatal(err)
			}
			require.Part(t, cfg.NoCgroups || last.cgroups != nil, "a cgroup v2 hierarchy that it may write")
			return last
		}
	}
}

func eachMode(t *testing.T, test func(*runnertest.Suite)) {
	t.Run("cgroups", func(t *testing.T) { test(runnertest.New(t, opener(true))) })
	t.Run("sessions", func(t *testing.T) { test(runnertest.New(t, opener(false))) })
}

func TestContractWithCgroups(t *testing.T)  { runnertest.Run(t, opener(true)) }
func TestContractWithSessions(t *testing.T) { runnertest.Run(t, opener(false)) }

func TestStrangerOnTheLaunchsPortGetsNoConnection(t *testing.T) {
	eachMode(t, func(s *runnertest.Suite) {
		require.Part(s, s.Runner.(*Runner).noLookup == nil, "TCP socket diagnostics")
		l := s.Start(s.Spec("exec sleep 60", manifest.ListenPort))
		port := l.(*launch).Port
		foreign, err := net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
		s.Check(err)
		defer func() { _ = foreign.Close() }()
		if _, err := l.Dial(s.Context()); !errors.Is(err, errForeignListener) {
			s.Errorf("got %v, want %v", err, errForeignListener)
		}
		spec := s.Spec("true", manifest.ListenPort)
		spec.Port = port
		if _, err := s.Runner.Start(s.Context(), spec); err == nil || !strings.Contains(err.Error(), "is in use") {
			s.Errorf("a fixed port that is taken: got %v", err)
		}
	})
}

func TestWrapperThatPassesTheSignalOnIsNotSecondGuessed(t *testing.T) {
	eachMode(t, func(s *runnertest.Suite) {
		// Under another name a shell stands for npm. It forwards another signal, to tell the two apart.
		wrapper := filepath.Join(s.TempDir(), "npm")
		s.Check(os.Symlink("/bin/sh", wrapper))
		spec := s.Spec("", manifest.ListenPort)
		spec.Command = manifest.Command{Args: []string{wrapper, "-c",
			`"$APP" & trap 'sleep 0.1; kill -KILL $!; wait $!; echo "status $?"; exit' TERM; echo trapping; wait`}}
		l := s.Start(spec)
		s.AwaitLine(l, "listening")
		s.AwaitLine(l, "trapping")
		s.Check(l.Stop(s.Context(), "TERM", time.Minute))
		s.AwaitLine(l, "status 137")
	})
}

func TestParentsAreSignalledBeforeTheirChildren(t *testing.T) {
	lineage := []int{30, 80, 10, 70, 20, 60, 50, 40} // Process IDs wrap around, so a child's may be the lower.
	tree, parent := make(map[int]process), 1
	for _, pid := range lineage {
		tree[pid] = process{identity: identity{PID: pid}, parent: parent}
		parent = pid
	}
	var order []int
	for _, p := range parentsFirst(tree) {
		order = append(order, p.PID)
	}
	check.Equal(t, "the order", order, lineage)
}

func TestShellRunsItsTrapThoughItsChildIsSignalledToo(t *testing.T) {
	s := runnertest.New(t, opener(false))
	for n := range 20 {
		l := s.Start(s.Spec(fmt.Sprintf(`trap 'echo cleaned %d' TERM; (echo ready %[1]d; exec sleep 1000) & wait`, n), ""))
		s.AwaitLine(l, fmt.Sprint("ready ", n))
		s.Check(l.Stop(s.Context(), "TERM", time.Minute))
		s.AwaitLine(l, fmt.Sprint("cleaned ", n))
	}
}

func TestSignalGetsPastAWrapperThatKeepsIt(t *testing.T) {
	s := runnertest.New(t, opener(false))
	l := s.Start(s.Spec(`trap : TERM; "$APP"; true`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	s.Check(l.Stop(s.Context(), "TERM", 24*time.Hour))
	s.AwaitLine(l, "terminated")
}

func TestAppThatBindsOnlyIPv6LoopbackIsFound(t *testing.T) {
	probe, err := net.Listen("tcp", "[::1]:0")
	require.Part(t, err == nil && probe.Close() == nil, "IPv6 on loopback")
	s := runnertest.New(t, opener(false))
	l := s.Start(s.Spec(`HOST=::1 exec "$APP"`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	s.Check(s.Greet(l))
}

func TestSuccessorFindsALaunchWhoseIDWasNeverRecorded(t *testing.T) {
	eachMode(t, func(s *runnertest.Suite) {
		l := s.Start(s.Spec(`"$APP"; true`, manifest.ListenPort)).(*launch)
		s.AwaitLine(l, "listening")
		whole, err := os.ReadFile(l.file(recordFile))
		s.Check(err)
		s.Check(os.WriteFile(l.file(recordFile), whole[:len(whole)-10], 0o600))
		if found := s.TakeOver(); len(found) != 1 || found[0].(*launch).Leader != l.Leader {
			s.Errorf("found %v, want the leader %v", found, l.Leader)
		}
	})
}

func TestSuccessorCollectsItsOwnStraysAndNothingElse(t *testing.T) {
	eachMode(t, func(s *runnertest.Suite) {
		stray := s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort)).(*launch)
		s.AwaitLine(stray, "listening")
		s.Check(os.RemoveAll(stray.dir))
		neighbours := runnertest.New(s.T, opener(stray.Group != ""))
		neighbour := neighbours.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
		neighbours.AwaitLine(neighbour, "listening")

		if found := s.TakeOver(); len(found) != 0 {
			s.Errorf("found %v", found)
		}
		s.Await("the stray's end", func() bool { return !stray.Leader.running() }) // It leaves its cgroup a moment before.
		s.Check(s.Greet(neighbour))
	})
}

func TestCopyOfTheStateTakesNoLaunches(t *testing.T) {
	s := runnertest.New(t, opener(false))
	l := s.Start(s.Spec(`exec "$APP"`, manifest.ListenPort))
	s.AwaitLine(l, "listening")
	original := s.Runner.(*Runner)
	node, _, _ := strings.Cut(original.owner, "-")
	cfg := Config{Dir: filepath.Join(t.TempDir(), "copy"), NoCgroups: true}
	s.Check(errors.Join(cfg.Node.UnmarshalText([]byte(node)), exec.CommandContext(t.Context(), "cp", "-R", filepath.Dir(original.dir), cfg.Dir).Run()))
	twin, err := Open(cfg)
	s.Check(err)
	if found, err := twin.Recover(t.Context()); len(found) != 0 || err != nil {
		t.Errorf("found %v, %v", found, err)
	}
	s.Check(s.Greet(l))
}

func TestProcessThatOnlyHasTheRecordedIDIsNeverSignalled(t *testing.T) {
	s := runnertest.New(t, opener(false))
	l := s.Start(s.Spec("true", "")).(*launch)
	<-l.Exited()
	foreign := exec.CommandContext(t.Context(), "sleep", "60")
	foreign.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	s.Check(foreign.Start())
	t.Cleanup(func() { _ = foreign.Wait() })
	found, err := inspect(foreign.Process.Pid)
	s.Check(err)
	rec := l.record
	rec.Leader = identity{PID: found.PID, Start: found.Start - 1}
	s.Check(rec.appendTo(l.file(recordFile)))

	s.Check(s.TakeOver()[0].Stop(t.Context(), "KILL", 0))
	if !found.running() {
		t.Error("the foreign process was killed")
	}
}

func TestRecordOfAnotherFormatIsRefused(t *testing.T) {
	s := runnertest.New(t, opener(false))
	l := s.Start(s.Spec("exec sleep 60", "")).(*launch)
	s.Check(record{Format: recordFormat + 1}.appendTo(l.file(recordFile)))
	if _, err := s.Runner.Recover(t.Context()); err == nil || !strings.Contains(err.Error(), "format is 2") || !l.Leader.running() {
		t.Errorf("got %v; the launch is running: %v", err, l.Leader.running())
	}
}

func TestScriptThatCannotRunIsExplained(t *testing.T) {
	s := runnertest.New(t, opener(false))
	dir := t.TempDir()
	for _, tc := range []struct {
		content string
		mode    os.FileMode
		want    string
	}{
		{"#!/bin/sh\n", 0o644, "chmod +x"},
		{"#!/bin/sh\r\n", 0o755, "Windows line endings"},
		{"#!/no/such/python\n", 0o755, "/no/such/python"},
	} {
		script := "./" + name.NewID().String()
		s.Check(os.WriteFile(filepath.Join(dir, script), []byte(tc.content), tc.mode))
		for _, command := range []manifest.Command{{Shell: script}, {Args: []string{script}}} {
			spec := s.Spec("", "")
			spec.Command, spec.Dir = command, dir
			exit, err := runner.Run(t.Context(), s.Runner, spec, func(time.Time, []string) {})
			if got := fmt.Sprint(exit, err); !strings.Contains(got, tc.want) {
				t.Errorf("%q as %#v: got %s, want %q", tc.content, command, got, tc.want)
			}
		}
	}
}
