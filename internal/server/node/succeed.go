package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime/debug"
	"slices"

	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/server/upgrade"
	"github.com/torpor-host/torpor/internal/store/catalog/sqlite"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// notifySocket is the variable in which systemd says where it listens.
const notifySocket = "NOTIFY_SOCKET"

// succeed checks that this process could run the node, and then gets the state
// from the process that is running it.
func (n *Node) succeed(ctx context.Context) (*statedir.State, error) {
	if err := check(ctx, n.cfg); err != nil {
		return nil, err
	}
	lock, err := n.cfg.Predecessor.TakeOver(n.cfg.Version, &n.sockets)
	if err != nil {
		return nil, err
	}
	return statedir.Inherit(n.cfg.State, lock)
}

// check does as much of [Open] as is possible beside a running node. It changes nothing.
func check(ctx context.Context, cfg Config) (err error) {
	offer := cfg.Predecessor.Offer
	if offer.State != string(cfg.State) {
		return fmt.Errorf("its state would be in %s, and the node's is in %s: that takes a restart", cfg.State, offer.State)
	}
	if err := cfg.CheckSettings(); err != nil {
		return err
	}
	probe := &Node{cfg: cfg, site: cfg.site(0, 0)}
	defer func() { err = errors.Join(err, probe.close()) }()
	for _, a := range cfg.requiredPorts() {
		if slices.Contains(offer.Sockets, tcpKey(a.Setting, a.Address)) {
			continue
		}
		if _, err := probe.listenTCP(ctx, a.Setting, a.Address); err != nil {
			return fmt.Errorf("%w. If the node itself has that port, the change takes a restart", err)
		}
	}
	if probe.state, err = statedir.Inherit(cfg.State, nil); err != nil {
		return err
	}
	if err := probe.checkEntry(ctx); err != nil {
		return err
	}
	journalIsCurrent, journalErr := journal.IsCurrent(ctx, cfg.State.Journal())
	catalogIsCurrent, catalogErr := sqlite.IsCurrent(ctx, cfg.State.Catalog())
	if !journalIsCurrent || !catalogIsCurrent { // Opening a store would migrate it while the old process is using it.
		return errors.Join(journalErr, catalogErr)
	}
	if err := probe.openStores(ctx); err != nil {
		return err
	}
	_, err = probe.journal.Facts(ctx)
	return err
}

// announce tells the service manager, and then the old process of an upgrade, that this process is serving. It
// also records the upgrade's event, because only the new process knows how the upgrade ended.
func (n *Node) announce() {
	err := notify(os.Getenv(notifySocket), fmt.Sprintf("MAINPID=%d\nREADY=1", os.Getpid()))
	if before := n.cfg.Predecessor; before != nil {
		err = errors.Join(err, before.Serving())
		detail := fmt.Sprintf("upgraded torpor from %s to %s", before.Offer.Version, n.cfg.Version)
		if before.Offer.Failed != "" {
			detail = fmt.Sprintf("tried to upgrade torpor to %s, which did not start", before.Offer.Failed)
		}
		n.control.Auth.Record(auth.Caller{Name: before.Offer.By}, auth.Change{Action: auth.ActUpgrade, Detail: detail})
	}
	if err != nil {
		n.cfg.Log.Warn("the node could not say that it is ready", "error", err)
	}
}

// followPredecessor returns once the old process has finished its work, or ctx has ended.
func (n *Node) followPredecessor(ctx context.Context) {
	n.cfg.Predecessor.Follow(ctx, upgrade.WorkListener{
		InFlight: n.supervisor.StillInFlight, Take: n.connections.Take, Tally: n.monitoring.meter.Tally(),
	})
	if ctx.Err() == nil {
		debug.FreeOSMemory()
	}
}

// notify sends a message to systemd, as sd_notify(3) does. With no socket it does nothing.
func notify(socket, text string) error {
	if socket == "" {
		return nil
	}
	conn, err := net.DialUnix("unixgram", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	_, err = conn.Write([]byte(text))
	return errors.Join(err, conn.Close())
}
