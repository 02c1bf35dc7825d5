package docker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"

	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/cgroup"
)

// cgroupPattern is the path of a container's cgroup, as the parts before and after the container's ID.
type cgroupPattern struct{ before, after string }

// expectedGroup returns the cgroup that the engine is likely to start a container in.
func (r *Runner) expectedGroup(ctx context.Context, id string) (cgroup.Group, error) {
	known := r.cgroupPattern.Load()
	if known == nil {
		own, err := cgroup.Own()
		if err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, slowCall)
		defer cancel()
		engine, err := r.engine.Info(ctx, client.InfoOptions{})
		if err != nil {
			return "", err
		}
		known = &cgroupPattern{before: string(own.Top()) + "/docker/"}
		if engine.Info.CgroupDriver == "systemd" {
			known = &cgroupPattern{before: string(own.Top()) + "/system.slice/docker-", after: ".scope"}
		} else {
			_ = cgroup.Group(known.before).Create() // The engine would create this parent only with its first container.
		}
		r.cgroupPattern.Store(known)
	}
	return cgroup.Group(known.before + id + known.after), nil
}

// protectAhead creates the container's cgroup and guards it before the start, so that the container never runs
// unguarded. The engine starts the container in that cgroup, and removes the cgroup when the container ends.
func (l *launch) protectAhead(wanted runner.Reach, gateway netip.Addr) error {
	if l.Group == "" {
		return nil
	}
	_ = l.Group.Remove() // A cgroup left from an earlier run would have that run's rule.
	if err := l.Group.Create(); errors.Is(err, fs.ErrNotExist) {
		return nil // The engine uses another parent cgroup. Protect guards the container after its start.
	} else if err != nil {
		return fmt.Errorf("make its cgroup: %w", err)
	}
	return l.runner.guard.Protect(l.Group, wanted, gateway)
}

// ownGroup returns a running container's own cgroup. An old runtime may not have given it one in cgroup v2.
func (l *launch) ownGroup() (cgroup.Group, bool) {
	if !l.Leader.isRunning() {
		return "", false
	}
	group, err := cgroup.Of(l.Leader.PID)
	before, after, own := strings.Cut(string(group), l.Container.ID)
	after, _, _ = strings.Cut(after, "/") // The container may have made cgroups below its own.
	return cgroup.Group(before + l.Container.ID + after), err == nil && own
}

// Protect implements [runner.Protector]. It also guards a new container that
// the engine has started in an unexpected cgroup.
func (l *launch) Protect(wanted runner.Reach) error {
	group, ok := l.ownGroup()
	if l.runner.guard == nil || !ok {
		return nil
	}
	before, after, _ := strings.Cut(string(group), l.Container.ID)
	l.runner.cgroupPattern.Store(&cgroupPattern{before: before, after: after})
	if !portguard.IsProtected(group) {
		if err := l.runner.guard.Protect(group, wanted, bridgeOf(l.IP).Addr()); err != nil && l.Leader.isRunning() {
			return err
		}
	}
	l.protected.Store(true)
	return nil
}

// Protected implements [runner.Protector].
func (l *launch) Protected() bool { return l.protected.Load() }
