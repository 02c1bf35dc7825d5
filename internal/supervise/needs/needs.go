// Package needs looks after the dependencies that a manifest lists in `needs`. It wakes them before a launch
// starts, keeps them awake until the launch is gone, and gives the launch an address for each.
package needs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/ingress/tcp"
	"github.com/torpor-host/torpor/internal/runtime/portguard"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/supervise/supervisor"
)

// startedPoll is how often a launch checks whether a dependency has started.
const startedPoll = 5 * time.Millisecond

// DependencyHolder keeps instances awake.
type DependencyHolder interface {
	Keep(r catalog.Resolved, dependent name.Instance, rest lifecycle.Rest) *supervisor.Claim
	Shown(name.Instance) (catalog.Resolved, bool)
	WakeProject(project catalog.Resolved)
	AwaitSiblings(context.Context, catalog.Resolved)
}

// Maker returns the instance of a dependency that a dependent instance uses,
// and creates it if it does not exist.
type Maker interface {
	Dependency(ctx context.Context, dependent catalog.Resolved, need manifest.Need) (catalog.Resolved, error)
}

// Config has the dependencies of a [Broker].
type Config struct {
	Node    name.ID
	Catalog *catalog.Catalog
	Server  *tcp.Server      // Server carries launches' connections to their dependencies.
	Guard   *portguard.Guard // Guard keeps other apps from the listeners for those connections. It may be nil.
	// Gateway returns the node's address as containers see it.
	Gateway func(context.Context) (netip.Addr, error)
	// IsRunning reports whether an instance's server has started. It is called only after AwaitNode.
	IsRunning func(name.ID) bool
	// Password returns the password of an instance that is a database.
	Password func(name.Instance, name.ID) string
	// AwaitNode returns the parts of the node that wake and make dependencies, once they exist.
	// They are built on the launcher, and so after the broker.
	AwaitNode func(context.Context) (DependencyHolder, Maker, error)
}

// Broker gives each launch a lease on its dependencies.
type Broker struct {
	cfg       Config
	listeners listeners

	mu       sync.Mutex         // mu guards projects, and the services of the leases in it.
	projects map[*Lease]name.ID // projects has the lease of each launch of a project, with the project's ID.
}

// New returns a broker.
func New(cfg Config) *Broker {
	return &Broker{cfg: cfg, projects: make(map[*Lease]name.ID), listeners: listeners{node: cfg.Node, server: cfg.Server, guard: cfg.Guard, open: make(map[route]*listener)}}
}

// Lease keeps one launch's dependencies awake and reachable.
type Lease struct {
	Env   []string      // Env has the variables with the dependencies' addresses.
	Links []runner.Link // Links has what the next node process needs to keep those addresses working.
	Peers []runner.Peer // Peers has the dependencies' host names inside a container.

	mu    sync.Mutex // mu guards all fields while the lease is being acquired.
	drops []func()

	services []name.ID // services has the instances that a project's lease has claimed.

	restMu    sync.Mutex // restMu guards the rest, and is held while the dependencies are told of a change.
	rest      lifecycle.Rest
	followers []*supervisor.Claim // followers has the claims on the dependencies that are not shared.
}

// SetRest tells the dependencies that are not shared whether the launch hibernates, so that they
// hibernate and wake with it. It may be called on nil.
func (l *Lease) SetRest(rest lifecycle.Rest) {
	if l == nil {
		return
	}
	l.restMu.Lock()
	defer l.restMu.Unlock()
	if rest == l.rest || rest == lifecycle.CatchingUp && l.rest == lifecycle.Running { // A nap does not concern them.
		return
	}
	l.rest = rest
	for _, claim := range l.followers {
		claim.SetRest(rest)
	}
}

// claim keeps a dependency from sleeping until the lease is closed.
func (l *Lease) claim(holder DependencyHolder, dependency catalog.Resolved, dependent name.Instance, isShared bool) (claim *supervisor.Claim) {
	l.restMu.Lock()
	defer l.restMu.Unlock()
	if isShared {
		claim = holder.Keep(dependency, dependent, lifecycle.Running)
	} else {
		claim = holder.Keep(dependency, dependent, l.rest)
		l.followers = append(l.followers, claim)
	}
	l.add(claim.Drop, nil, nil)
	return claim
}

// Close lets the dependencies sleep. It may be called on nil, and more than once.
func (l *Lease) Close() {
	if l == nil {
		return
	}
	// A project may claim another service until its first drop has run, so look again after each.
	for drop := l.nextDrop(); drop != nil; drop = l.nextDrop() {
		drop()
	}
}

func (l *Lease) nextDrop() (drop func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.drops) > 0 {
		drop, l.drops = l.drops[0], l.drops[1:]
	}
	return drop
}

func (l *Lease) add(drop func(), links []runner.Link, env []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.drops = append(l.drops, drop)
	l.Links = append(l.Links, links...)
	l.Env = append(l.Env, env...)
}

func (l *Lease) addPeer(peer runner.Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Peers = append(l.Peers, peer)
}

// Acquire returns once every dependency of r's release is ready. Each dependency's launch does the same,
// so a chain of dependencies starts in order, and independent ones start in parallel.
func (b *Broker) Acquire(ctx context.Context, r catalog.Resolved) (*Lease, error) {
	lease, m := new(Lease), r.Release.Manifest
	if m.IsProject() {
		return lease, b.holdServices(ctx, r, lease)
	}
	engines := make([]manifest.Engine, len(m.Needs))
	all, ctx := errgroup.WithContext(ctx)
	for i, need := range m.Needs {
		all.Go(func() error {
			dependency, err := b.await(ctx, r, need, lease)
			if err == nil {
				engines[i] = dependency.Release.Manifest.Database.Engine
				err = b.connect(ctx, r, dependency, need.Name(), m.PrefixOf(need), lease)
			}
			if err != nil {
				return fmt.Errorf("it needs %s: %w", need.For(r.Name), err)
			}
			return nil
		})
	}
	if err := all.Wait(); err != nil {
		lease.Close()
		return nil, err
	}
	for i, engine := range engines {
		if engine != "" {
			lease.nameUsually(engine, m.PrefixOf(m.Needs[i]))
		}
	}
	return lease, nil
}

// await keeps a dependency awake, and returns it once it is ready, with the release that it serves.
func (b *Broker) await(ctx context.Context, r catalog.Resolved, need manifest.Need, lease *Lease) (catalog.Resolved, error) {
	dependency, claim, err := b.keep(ctx, r, need, lease)
	if err == nil {
		err = b.awaitProgress(ctx, dependency, need, claim)
	}
	if err != nil {
		return dependency, err
	}
	holder, _, err := b.cfg.AwaitNode(ctx)
	if err != nil {
		return dependency, err
	}
	if shown, ok := holder.Shown(dependency.Name); ok {
		dependency = shown
	}
	return dependency, nil
}

// connect adds to a lease the way from r's launch to a dependency, and the variables that describe it.
// hostName is what a container calls the dependency.
func (b *Broker) connect(ctx context.Context, r, dependency catalog.Resolved, hostName, prefix string, lease *Lease) (err error) {
	m := dependency.Release.Manifest
	describe := func(index int, host string, port int) []string {
		env := variables(prefix, m, index, host, port)
		if index == 0 {
			env = append(env, b.credentials(prefix, dependency, host, port)...)
		}
		return env
	}
	var host netip.Addr
	switch {
	case !r.Release.Manifest.IsContainer():
	case m.IsContainer() && m.Container.Network == "" && r.Release.Manifest.Container.Network == "": // The two containers share a network, and connect directly.
		if !m.IsService() || m.Project != r.Release.Manifest.Project || r.ID == dependency.ID { // A project's services have their aliases.
			peer := runner.Peer{Name: hostName, Instance: dependency.ID}
			if networks := runner.Networks(m, dependency.Name); len(networks) > 0 {
				peer.Network = networks[0]
			}
			lease.addPeer(peer)
		}
		for _, target := range targetsOf(dependency) {
			lease.add(func() {}, nil, describe(target.Index, hostName, ownPort(m, target.Index)))
		}
		return nil
	default:
		lease.addPeer(runner.Peer{Name: hostName})
		if host, err = b.cfg.Gateway(ctx); err != nil {
			return err
		}
	}
	for _, target := range targetsOf(dependency) {
		link, drop, err := b.listeners.use(route{target, host}, 0)
		if err != nil {
			return err
		}
		lease.add(drop, []runner.Link{link}, describe(link.Index, cmp.Or(host, loopback).String(), link.Port))
	}
	return nil
}

// awaitProgress waits until a dependency is ready or, if the need asks for no more than that, has started.
func (b *Broker) awaitProgress(ctx context.Context, dependency catalog.Resolved, need manifest.Need, claim *supervisor.Claim) error {
	claim.AwaitSwap(ctx)
	if need.Until != manifest.UntilStarted {
		return claim.Ready(ctx)
	}
	for !b.cfg.IsRunning(dependency.ID) {
		brief, cancel := context.WithTimeout(ctx, startedPoll)
		err := claim.Ready(brief)
		cancel()
		if err == nil || ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return nil
}

func (b *Broker) keep(ctx context.Context, r catalog.Resolved, need manifest.Need, lease *Lease) (catalog.Resolved, *supervisor.Claim, error) {
	holder, maker, err := b.cfg.AwaitNode(ctx)
	if err != nil {
		return catalog.Resolved{}, nil, err
	}
	dependency, err := maker.Dependency(ctx, r, need)
	if err != nil {
		return dependency, nil, err
	}
	return dependency, lease.claim(holder, dependency, r.Name, need.Shared), nil
}

// Reopen returns a lease with the links that an earlier node process gave a launch. It
// does not block, and opens as many links as it can even after an error.
func (b *Broker) Reopen(links []runner.Link) (_ *Lease, err error) {
	lease := new(Lease)
	for _, link := range links {
		_, drop, failure := b.listeners.use(route{tcp.Target{Instance: link.Instance, Index: link.Index}, link.Host}, link.Port)
		err = errors.Join(err, failure)
		if failure == nil {
			lease.add(drop, nil, nil)
		}
	}
	return lease, err
}

// Resume makes a lease from [Broker.Reopen] keep the dependencies awake. It does not wait for them to be ready.
func (b *Broker) Resume(ctx context.Context, r catalog.Resolved, lease *Lease) error {
	if r.Release.Manifest.IsProject() {
		return b.holdServices(ctx, r, lease)
	}
	var err error
	for _, need := range r.Release.Manifest.Needs {
		_, _, failure := b.keep(ctx, r, need, lease)
		err = errors.Join(err, failure)
	}
	return err
}
