package process

import (
	"errors"
	"net"
	"net/netip"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Guard returns the port guard of this node's launches, or nil if the machine
// does not support one. The guard is valid until Close.
func (r *Runner) Guard() *portguard.Guard { return r.guard }

func (r *Runner) openGuard() (*portguard.Guard, error) {
	if r.cgroups == nil {
		return nil, errors.New("apps run without cgroups")
	}
	return portguard.Open(r.owner, r.cgroups.Root)
}

// Protect implements [runner.Protector].
func (l *launch) Protect(wanted runner.Reach) error {
	if l.Guarded {
		l.noteProtected(wanted, true)
		return nil
	}
	if l.runner.guard == nil || l.Group == "" {
		return nil
	}
	if !portguard.IsProtected(l.Group) {
		if err := l.runner.guard.Protect(l.Group, wanted, netip.Addr{}); err != nil {
			return err
		}
	}
	// A listener that the node made is outside the launch's cgroup, and it is too
	// late to attach a filter to it.
	l.noteProtected(wanted, l.Listen != manifest.ListenFD || wanted.Open)
	return nil
}

// Protected implements [runner.Protector].
func (l *launch) Protected() bool { return l.protected.Load() }

func (l *launch) noteProtected(wanted runner.Reach, protected bool) {
	l.protected.Store(protected)
	l.shielded.Store(protected && !wanted.Open)
}

// protectGroup guards the cgroup of a launch that has yet to be spawned.
func (l *launch) protectGroup(spec runner.Spec) error {
	if !l.Guarded {
		return nil
	}
	if err := l.runner.guard.Protect(l.Group, spec.Reach, netip.Addr{}); err != nil {
		return err
	}
	l.noteProtected(spec.Reach, true)
	return nil
}

// protectListener guards the listener that a launch is to inherit.
func (l *launch) protectListener(listener *net.TCPListener, wanted runner.Reach) error {
	if !l.Guarded || wanted.Open {
		return nil
	}
	return l.runner.guard.ProtectListener(listener, wanted.Instance)
}
