package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/torpor-host/torpor/internal/rig"
	"github.com/torpor-host/torpor/internal/wait"
)

// disturbance is something that is done to the node under traffic, one at a time.
type disturbance string

const (
	overlapDeploy disturbance = "overlap deploy"
	holdDeploy    disturbance = "hold deploy"
	appKill       disturbance = "app kill"
	upgrade       disturbance = "upgrade"
	nodeKill      disturbance = "node kill"
)

var (
	keepingTheNode = []disturbance{overlapDeploy, holdDeploy, appKill}
	disturbances   = append(slices.Clone(keepingTheNode), upgrade, nodeKill)
)

func (s *soak) disturb(ctx context.Context, how disturbance) error {
	switch how {
	case overlapDeploy, holdDeploy:
		fitting := slices.DeleteFunc(slices.Clone(apps), func(a app) bool { return a.holds != (how == holdDeploy) })
		return s.deploy(fitting[s.random.IntN(len(fitting))])
	case appKill:
		return s.killApp(ctx, apps[s.random.IntN(len(apps))])
	case upgrade:
		return s.node.Upgrade()
	default:
		return s.killNode()
	}
}

func (s *soak) killNode() error {
	began := time.Now()
	s.node.Kill()
	time.Sleep(upTo(s.random, 200*time.Millisecond))
	err := s.node.Start()
	s.ledger.noteKill(kill{span: span{began, time.Now()}})
	return err
}

// killApp kills an app's server a moment after it has answered, when it may be
// busy, napping or stopping. If it has gone by then, the next one gets less time.
func (s *soak) killApp(ctx context.Context, a app) error {
	const tries = 20
	v := s.newVisitor(a, s.random)
	for delay, try := upTo(s.random, 200*time.Millisecond), 0; try < tries; delay, try = delay/2, try+1 {
		v.visit(get)
		v.hangUp()
		if err := wait.For(ctx, delay); err != nil {
			return err
		}
		if !slices.Contains(rig.ProcessesIn(s.node.Dir), v.server) {
			continue
		}
		began := time.Now()
		if err := killProcess(ctx, v.server); !errors.Is(err, os.ErrProcessDone) {
			if a.h2c { // The node's connection to it is in use until the node has seen that end, as it has after this.
				v.visit(get)
				v.hangUp()
			}
			s.ledger.noteKill(kill{app: a.name, span: span{began, time.Now()}})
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
