package docker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Start implements [runner.Runner].
func (r *Runner) Start(ctx context.Context, spec runner.Spec) (runner.Launch, error) {
	if spec.Permit != nil {
		spec.Permit = sync.OnceValue(spec.Permit)
	}
	l, err := r.start(ctx, spec, false)
	if errdefs.IsNotFound(err) { // Someone has removed the kept container, or the network.
		r.work.Go(r.sweepVolumes)
		l, err = r.start(ctx, spec, true)
	}
	if err != nil {
		return nil, r.explain(err)
	}
	return l, nil
}

func (r *Runner) start(ctx context.Context, spec runner.Spec, afresh bool) (*launch, error) {
	if err := r.makeDirs(); err != nil {
		return nil, err
	}
	w, err := r.wire(ctx, spec, afresh)
	if err != nil {
		return nil, err
	}
	c, err := r.obtain(ctx, spec, w)
	if err != nil {
		return nil, err
	}
	l := r.newLaunch(record{Format: recordFormat, Label: spec.Label, Container: c, Port: spec.Port, Began: time.Now()})
	l.HasTTY = spec.Container.Options.TTY && spec.Label.Role == lifecycle.RoleServer
	if err := l.prepare(ctx, spec, w.gateway); err != nil {
		return nil, errors.Join(err, l.Remove())
	}
	// Finish the start even if ctx has ended, because the node must know whether the container runs.
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), slowCall)
	defer cancel()
	if _, err = r.engine.ContainerStart(starting, c.ID, client.ContainerStartOptions{}); err == nil {
		err = l.locate(starting)
	}
	if err == nil {
		err = l.Protect(spec.Reach)
	}
	switch {
	case err == nil:
		r.work.Go(l.watch)
		l.followTerminal(spec)
	case r.remove(c.ID) == nil:
		return nil, errors.Join(explainStart(err, spec.Container.Image), l.Remove())
	default: // The container may be running, or may start later. Only its removal will prove that it is gone.
		l.inDoubt, l.exit = true, runner.Exit{Known: true, Status: 125, Hint: r.explain(err).Error()}
		close(l.exited)
	}
	return l, nil
}

// missingCommand matches the container runtime's report of a program that the image lacks. The engine
// has the same words for a program that the machine lacks, but then names no container process.
var missingCommand = regexp.MustCompile(`container process.*exec: ("[^"]+"): (executable file not found|stat .*: no such file)`)

// explainStart replaces the engine's long error with its cause, if the cause is a missing program.
func explainStart(err error, image string) error {
	if found := missingCommand.FindStringSubmatch(err.Error()); found != nil {
		return fmt.Errorf("command not found: the image %s has no %s", image, found[1])
	}
	return fmt.Errorf("start its container: %w", err)
}

// obtain returns a stopped container for a spec. That is the instance's kept
// container if its fingerprint matches, and otherwise a new one.
func (r *Runner) obtain(ctx context.Context, spec runner.Spec, w wiring) (c containerRef, err error) {
	if spec.Limits, err = r.withinCores(ctx, spec.Limits); err != nil {
		return c, err
	}
	options := r.describe(spec, w)
	addTerminal(options, spec)
	if c.Fingerprint, err = fingerprint(options, w); err != nil {
		return c, err
	}
	if spec.Label.Role == lifecycle.RoleServer {
		kept, err := r.exchangeKept(spec.Label.InstanceID, containerRef{})
		if err != nil || kept.Fingerprint == c.Fingerprint {
			return kept, err
		}
		r.work.Go(func() { _ = r.remove(kept.ID) }) // If this fails, the next node process removes the container.
	}
	options.Name = "torpor." + strings.ReplaceAll(string(spec.Label.Instance), "/", ".") + "." + spec.Label.ID.String()
	labels := map[string]string{OwnerLabel: r.owner, sessionLabel: r.session, InstanceLabel: string(spec.Label.Instance)}
	maps.Copy(labels, options.Config.Labels)
	options.Config.Labels = labels
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), slowCall)
	defer cancel()
	created, err := r.engine.ContainerCreate(ctx, options)
	if errdefs.IsNotFound(err) && strings.Contains(err.Error(), "image") {
		return c, errImageGone
	}
	if err != nil {
		return c, fmt.Errorf("make its container: %w", err)
	}
	c.ID = created.ID
	// If the kernel cannot enforce a limit, the engine only gives a warning.
	for _, warning := range created.Warnings {
		if strings.Contains(warning, "discarded") {
			return c, errors.Join(fmt.Errorf("its limits cannot be enforced: %s", warning), r.remove(c.ID))
		}
	}
	for _, e := range w.Endpoints[min(1, len(w.Endpoints)):] { // An older engine takes only one network with the container.
		if _, err := r.engine.NetworkConnect(ctx, e.Network, client.NetworkConnectOptions{Container: c.ID, EndpointConfig: e.Settings}); err != nil {
			return c, errors.Join(fmt.Errorf("connect its container to a network: %w", err), r.remove(c.ID))
		}
	}
	return c, nil
}

// prepare records the launch, guards its cgroup and asks for the permit, all before the start.
func (l *launch) prepare(ctx context.Context, spec runner.Spec, gateway netip.Addr) (err error) {
	if l.runner.guard != nil {
		if l.Group, err = l.runner.expectedGroup(ctx, l.Container.ID); err != nil {
			return err
		}
	}
	if err := os.Mkdir(l.dir, 0o700); err != nil {
		return err
	}
	if err := errors.Join(save(l.file(recordFile), l.record), l.openOutput()); err != nil {
		return err
	}
	if err := l.protectAhead(spec.Reach, gateway); err != nil {
		return err
	}
	if spec.Stdio != nil {
		if l.streams, err = l.attach(ctx, spec); err != nil {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil || spec.Permit == nil {
		return err
	}
	return spec.Permit()
}

// locate records the address and the leader of a started container. It records
// nothing if the container has ended.
func (l *launch) locate(ctx context.Context) error {
	found, err := l.inspect(ctx)
	if err != nil || !found.State.Running {
		return err
	}
	if mode := found.HostConfig.NetworkMode; mode == network.NetworkHost {
		l.IP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	} else if endpoint := found.NetworkSettings.Networks[string(mode)]; endpoint != nil {
		l.IP = endpoint.IPAddress
	}
	l.Leader = findLeader(found.State.Pid, l.Container.ID)
	return save(l.file(recordFile), l.record)
}

// remove kills and removes a container. It does nothing if id is empty or the container does not exist.
func (r *Runner) remove(id string) error {
	if id == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*quickCall)
	defer cancel()
	_, err := r.engine.ContainerRemove(ctx, id, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
	if errdefs.IsNotFound(err) {
		return nil
	}
	return r.explain(err)
}
