package nodes

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// What a write and its answer carry.
const (
	numberHeader  = "Number"
	epochHeader   = "Epoch"
	releaseHeader = "Release"
)

var (
	killed    = runner.Exit{Known: true, Signal: "TERM"}
	failed    = runner.Exit{Known: true, Status: 1}
	succeeded = runner.Exit{Known: true}
)

// process is a server or a migration.
type process struct {
	*machine
	label runner.Label
	epoch uint64 // in which its node owned the instance
	fails bool   // fails means that the process fails soon, and never listens.

	life   context.Context
	finish context.CancelFunc

	// The world's lock guards these.
	exit   runner.Exit
	writes []int
}

// spawn needs the world's lock held.
func (m *machine) spawn(spec runner.Spec, epoch uint64) *process {
	id, release := spec.Label.InstanceID, spec.Label.Version.Release
	p := &process{machine: m, label: spec.Label, epoch: epoch, fails: slices.Contains(spec.Command.Args, failing)}
	p.life, p.finish = context.WithCancel(context.Background())
	m.processes[p.label.ID] = p
	check.OK(m.t, os.MkdirAll(filepath.Join(p.dir(), ".home"), 0o700))
	m.judgeSpawn(p)
	if len(readContents(p.dir())[created]) == 0 {
		p.store(created, 0)
	}

	migrates := p.label.Role == lifecycle.RoleMigration
	if migrates {
		p.store(touched, int(release))
	}
	took := m.diceFor("run"+id.String()).upTo(100*time.Millisecond, 3*time.Second)
	switch {
	case p.fails:
		p.endAfter(min(took, 20*time.Millisecond), failed)
	case migrates:
		p.endAfter(took, succeeded)
	}
	return p
}

// The next three methods need the world's lock held.

func (p *process) dir() string { return p.dataDir(p.label.Instance, p.label.InstanceID) }

func (p *process) store(kind string, number int) {
	file := fmt.Sprintf("%s-%d", kind, number)
	if err := os.WriteFile(filepath.Join(p.dir(), file), []byte(file), 0o600); err != nil {
		p.require(false, writesKept, "%s takes the directory of %s from under its %s: %v", p.name, p.label.Instance, p.label.Role, err)
	}
}

// loseWrites empties the files that the process has written, as a loss of power may.
func (p *process) loseWrites() {
	for _, number := range p.writes {
		check.OK(p.t, os.Truncate(filepath.Join(p.dir(), fmt.Sprintf("%s-%d", wrote, number)), 0))
		p.reached[writeUnsynced]++
	}
}

func (p *process) endAfter(d time.Duration, exit runner.Exit) {
	p.work.Go(func() {
		sleep(p.life, d)
		p.locked(func() { p.end(exit) })
	})
}

// end needs the world's lock held.
func (p *process) end(exit runner.Exit) {
	if p.life.Err() != nil {
		return
	}
	p.exit = exit
	if exit.OK() {
		p.store(migrated, int(p.label.Version.Release))
	}
	p.finish()
}

// serve answers one probe, tick or write of a node's.
func (p *process) serve(n *node, conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil || req.Method == http.MethodPost && !p.handle(n, req) {
		return
	}
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n%s: %d\r\n%s: %d\r\n\r\n", epochHeader, p.epoch, releaseHeader, p.label.Version.Release) // The node may have hung up.
}

// handle does the work of a tick or a write, and reports whether it is to be answered.
func (p *process) handle(n *node, req *http.Request) bool {
	if !n.thaw() {
		return false
	}
	p.locked(func() {
		switch number, err := strconv.Atoi(req.Header.Get(numberHeader)); {
		case p.life.Err() != nil:
		case err == nil:
			p.writes = append(p.writes, number)
			p.store(wrote, number)
		default:
			p.judgeTick(p, req.Header.Get("Torpor-Schedule"))
		}
	})
	took := p.diceFor("answer"+string(p.label.Instance)).upTo(10*time.Millisecond, 10*time.Millisecond, time.Second, drain)
	return sleep(p.life, took) && n.thaw() && p.life.Err() == nil
}
