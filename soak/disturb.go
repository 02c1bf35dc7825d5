package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// disturbance is something that is done to the node under traffic, one at a time.
type disturbance string

const (
	overlapDeploy disturbance = "overlap deploy"
	holdDeploy    disturbance = "hold deploy"
	appKill       disturbance = "app kill"
	upgrade       disturbance = "upgrade"
	restart       disturbance = "restart"
	nodeKill      disturbance = "node kill"
	move          disturbance = "move"
)

// keepingTheNodes returns the disturbances that replace no node's process.
func (s *site) keepingTheNodes() []disturbance {
	all := []disturbance{overlapDeploy, holdDeploy, appKill}
	if len(s.nodes) > 1 {
		all = append(all, move)
	}
	return all
}

func (s *site) disturbances() []disturbance {
	return append(s.keepingTheNodes(), upgrade, restart, nodeKill)
}

func (s *soak) disturb(ctx context.Context, how disturbance) error {
	a, node := apps[s.random.IntN(len(apps))], s.random.IntN(len(s.nodes))
	switch how {
	case overlapDeploy, holdDeploy:
		fitting := slices.DeleteFunc(slices.Clone(apps), func(a app) bool { return a.holds != (how == holdDeploy) })
		return s.deploy(fitting[s.random.IntN(len(fitting))])
	case appKill:
		return s.killApp(ctx, a)
	case move:
		began := time.Now()
		err := s.move(a, (s.owners[a.name]+1+s.random.IntN(len(s.nodes)-1))%len(s.nodes))
		s.ledger.noteKill(kill{span: span{began, time.Now()}, apps: []name.App{a.name}, cause: endedStream})
		return err
	case upgrade:
		return cmp.Or(s.nodes[node].Upgrade(), s.awaitAllUp(ctx))
	default:
		return cmp.Or(s.replaceNode(node, how), s.awaitAllUp(ctx))
	}
}

// replaceNode ends a node's process, and starts another a moment later.
// A request that comes in between has to wait, and must not be lost.
func (s *soak) replaceNode(index int, how disturbance) error {
	n := s.nodes[index]
	k := kill{span: span{from: time.Now()}, edge: n.Addr, cause: killedNode}
	for _, a := range apps {
		if s.owners[a.name] == index {
			k.apps = append(k.apps, a.name)
		}
	}
	if how == nodeKill {
		n.Kill()
	} else {
		k.cause = endedStream
		if err := n.Leave(); err != nil {
			return err
		}
	}
	k.to = time.Now()
	s.ledger.noteKill(k)
	time.Sleep(upTo(s.random, 200*time.Millisecond))
	return n.Start()
}

// killApp kills an app's server a moment after it has answered, when it may be busy, napping or
// stopping. If the server has already exited by then, the next try waits less.
func (s *soak) killApp(ctx context.Context, a app) error {
	const tries = 20
	v := s.newVisitor(a, s.random)
	for delay, try := upTo(s.random, 200*time.Millisecond), 0; try < tries; delay, try = delay/2, try+1 {
		v.visit(get)
		v.hangUp()
		if err := wait.For(ctx, delay); err != nil {
			return err
		}
		if !slices.Contains(rig.ProcessesIn(s.dir), v.server) {
			continue
		}
		began := time.Now()
		if err := killProcess(ctx, v.server); !errors.Is(err, os.ErrProcessDone) {
			s.ledger.noteKill(kill{span: span{began, time.Now()}, apps: []name.App{a.name}, cause: killedApp})
			return err
		}
	}
	return fmt.Errorf("found no server of %s in %d tries", a.name, tries)
}

// killProcess returns once the last of its threads has gone, and with that its sockets.
func killProcess(ctx context.Context, pid int) error {
	process, err := os.FindProcess(pid)
	if err != nil {
		return err
	}
	defer func() { _ = process.Release() }()
	if err := process.Kill(); err != nil {
		return err
	}
	if !await(ctx, func() bool { return !rig.HasThreads(pid) }) {
		return fmt.Errorf("process %d outlived SIGKILL", pid)
	}
	return nil
}
