package nodes

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/torpor-host/torpor/internal/cluster/ownership"
	"github.com/torpor-host/torpor/internal/core/gate"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/proxy"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// userTimeout is how long a visitor or a command waits.
const userTimeout = 20 * time.Second

// through calls do with the machine's node, if the node is running.
func (m *machine) through(do func(context.Context, *node) error) error {
	n := m.current()
	if n == nil || !n.thaw() {
		return errCrashed
	}
	ctx, cancel := context.WithTimeout(n.alive, userTimeout)
	defer cancel()
	return do(ctx, n)
}

// atOwner calls do with the node that this machine takes for the instance's
// owner. It looks for the owner again whenever do's error says to.
func (m *machine) atOwner(i name.Instance, do func(context.Context, *node) error) error {
	return m.through(func(ctx context.Context, edge *node) error {
		for at := edge; sleep(ctx, m.diceFor("hop"+string(i)).moment()) && at.thaw(); {
			r, _ := at.catalog.Resolve(i)
			if r.Node == at.id {
				if err := do(ctx, at); !errors.Is(err, proxy.ErrUnreachable) {
					return err
				}
			} else if next := m.machine(r.Node).current(); next != nil {
				at = next
				m.reach(forwarded)
				continue
			}
			at = edge
			sleep(ctx, time.Second)
		}
		return errCut
	})
}

func (w *world) nextNumber() (number int) {
	w.locked(func() { w.numbers++; number = w.numbers })
	return number
}

// post sends a numbered write through a machine's edge.
func (m *machine) post(i catalog.Instance) error {
	number := m.nextNumber()
	return m.atOwner(i.Name, func(ctx context.Context, n *node) (err error) {
		gates := ownership.Gates{Supervisor: n.supervisor, Service: n.ownership}
		pass := gates.Enter(i.Name, true)
		if pass == nil {
			if pass, err = gates.Wait(ctx, i.Name, gate.Visitor{Request: "a write"}, userTimeout); err != nil {
				return err
			}
		}
		defer pass.Leave()
		return n.send(pass, i, number)
	})
}

// send gives a write to the launch behind a pass. An answer that the node can read is an acknowledgement.
func (n *node) send(pass *gate.Pass[*proxy.Upstream], i catalog.Instance, number int) error {
	var resp *http.Response
	var failure error
	err := pass.Target().Splice(n.alive, 0, true, func(app net.Conn) {
		pass.Sent()
		if _, failure = fmt.Fprintf(app, "POST / HTTP/1.1\r\nHost: localhost\r\n%s: %d\r\n\r\n", numberHeader, number); failure == nil {
			resp, failure = http.ReadResponse(bufio.NewReader(app), nil) //nolint:bodyclose // It has no body.
		}
	})
	if err = errors.Join(err, failure, n.alive.Err()); err != nil {
		if _, refused := errors.AsType[*gate.Refusal](err); refused {
			n.reach(writeNotDurable)
		} else if isFenceRefusal(err) {
			n.reach(writeFenced)
		}
		return err
	}
	epoch, badEpoch := strconv.ParseUint(resp.Header.Get(epochHeader), 10, 64)
	release, badRelease := name.ParseRelease(resp.Header.Get(releaseHeader))
	n.locked(func() { n.judgeAcknowledgement(n.machine, i.ID, epoch, release, number) })
	return errors.Join(badEpoch, badRelease)
}

// setTimer sets a once timer through a machine's API.
func (m *machine) setTimer(i catalog.Instance, after time.Duration) error {
	called := fmt.Sprintf("t%d", m.nextNumber())
	return m.atOwner(i.Name, func(ctx context.Context, n *node) error {
		r, held := n.held.Resolve(i.Name)
		if !held {
			return proxy.ErrUnreachable
		}
		n.locked(func() { n.ledgers[i.ID].timers[called] = &promise{epoch: r.Epoch} })
		err := n.timers.SetOnce(ctx, r, called, time.Now().Add(after), "/tick")
		n.locked(func() {
			n.logf("%s: %s: timer %s is set for %s from now: %v", n.name, i.Name, called, after, err)
			n.ledgers[i.ID].timers[called].acknowledged = err == nil
		})
		return err
	})
}

// move has an instance's owner give it to a node.
func (m *machine) move(i catalog.Instance, to *machine) error {
	return m.atOwner(i.Name, func(ctx context.Context, n *node) error {
		r, held := n.held.Resolve(i.Name)
		if !held {
			return proxy.ErrUnreachable
		}
		if n.machine == to {
			return nil
		}
		n.note("%s: begins to move %s to %s", n.name, i.Name, to.name)
		err := n.ownership.Move(ctx, n.ownership.GroupOf(r), to.id)
		if err != nil {
			n.note("%s: the move of %s fails: %v", n.name, i.Name, err)
			n.reach(moveFailed)
		}
		return err
	})
}

func (m *machine) ship(r release) error {
	return m.through(func(ctx context.Context, n *node) error { return n.deploy(ctx, r) })
}
