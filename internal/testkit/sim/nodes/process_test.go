package nodes

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// What a write and its answer carry.
const (
	numberHeader = "Number"
	epochHeader  = "Epoch"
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
	dir   *directory
	fails bool // fails means that the process fails soon, and never listens.

	life   context.Context
	finish context.CancelFunc
	exit   runner.Exit // guarded by the world's lock
}

// spawn needs the world's lock held.
func (m *machine) spawn(spec runner.Spec, epoch uint64) *process {
	id, release := spec.Label.InstanceID, spec.Label.Version.Release
	if m.dirs[id] == nil {
		m.dirs[id] = &directory{epoch: epoch}
	}
	p := &process{machine: m, label: spec.Label, dir: m.dirs[id], fails: slices.Contains(spec.Command.Args, failing)}
	p.life, p.finish = context.WithCancel(context.Background())
	m.processes[p.label.ID] = p
	m.judgeSpawn(p)

	migrates := p.label.Role == lifecycle.RoleMigration
	if migrates {
		p.dir.touched = max(p.dir.touched, release)
		p.dir.changes++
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
		p.dir.migrated = append(p.dir.migrated, p.label.Version.Release)
		p.dir.changes++
	}
	p.finish()
}

// serve answers one probe, tick or write of a node's.
func (p *process) serve(n *node, conn net.Conn) {
	req, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil || req.Method == http.MethodPost && !p.handle(n, req) {
		return
	}
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 204 No Content\r\nConnection: close\r\n%s: %d\r\n\r\n", epochHeader, p.dir.epoch) // The node may have hung up.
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
			p.dir.writes = append(p.dir.writes, number)
			p.dir.changes++
		default:
			p.judgeTick(p, req.Header.Get("Torpor-Schedule"))
		}
	})
	took := p.diceFor("answer"+string(p.label.Instance)).upTo(10*time.Millisecond, 10*time.Millisecond, time.Second, drain)
	return sleep(p.life, took) && n.thaw() && p.life.Err() == nil
}
