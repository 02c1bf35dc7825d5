package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/statedir"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// app is the app that is measured.
const app name.App = "bench"

// appHost is the host of its default instance.
const appHost = string(app) + ".localhost"

const manifestFormat = `name = %q
command = ["./%s"]
%s
`

// briefSettle keeps a deploy short.
const briefSettle = "deploy.settle = '200ms'\n"

// node is the shipped binary, running with its default settings.
type node struct {
	*rig.Node
	api *client.Client
}

// startNode starts a node and deploys a server's binary to it, as [app], with
// settings for its manifest.
func (l *lab) startNode(ctx context.Context, server, settings string) (*node, error) {
	n, err := l.startEmptyNode(ctx)
	if err != nil {
		return nil, err
	}
	return n, n.deploy(app, server, settings)
}

func (l *lab) startEmptyNode(ctx context.Context) (*node, error) {
	n, err := l.newNode(ctx)
	if err != nil {
		return nil, err
	}
	return n, n.Start()
}

// newNode returns a node that has not been started.
func (l *lab) newNode(ctx context.Context) (*node, error) {
	torpor, err := l.build(ctx, "cmd/torpor")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(l.dir, "node-")
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(dir, 0o755); err != nil { // Under root, the app has a user of its own.
		return nil, err
	}
	n := &node{Node: &rig.Node{Binary: torpor, Dir: dir}}
	n.api = client.New(statedir.Dir(n.State()))
	l.onClose(func() error {
		if !n.Running() {
			return nil
		}
		return n.Stop()
	})
	return n, nil
}

func (n *node) deploy(as name.App, server, settings string) error {
	dir := filepath.Dir(server)
	text := fmt.Appendf(nil, manifestFormat, as, filepath.Base(server), settings)
	if err := os.WriteFile(filepath.Join(dir, manifest.File), text, 0o644); err != nil {
		return err
	}
	_, err := n.Run("deploy", dir)
	return err
}

// sleep returns once an instance is asleep.
func (n *node) sleep(ctx context.Context, instance name.Instance) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	status, err := n.api.Do(ctx, instance, types.Sleep)
	if err == nil && status.Phase != lifecycle.PhaseAsleep {
		return fmt.Errorf("%s was told to sleep, and is %s", instance, status.Phase)
	}
	return err
}
