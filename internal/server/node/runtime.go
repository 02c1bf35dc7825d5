package node

import (
	"context"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/runtime/runner/docker"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
)

// RuntimeConfig holds the settings for how apps run.
type RuntimeConfig struct {
	AppPath     string
	AllowMounts []string
	AllowPowers []manifest.Power
	RunAsSelf   bool
	NoCgroups   bool
}

// isolates reports whether each app gets a user of its own.
func (c Config) isolates() bool { return os.Geteuid() == 0 && !c.RunAsSelf && c.InPlace == nil }

func (n *Node) openRuntime(ctx context.Context) (err error) {
	cfg := workspace.Config{
		Dir: n.state.Apps(), Keys: n.state.Keys, Site: n.site,
		Path: n.cfg.AppPath, ControlSocket: n.appSocket, ContainerSocket: n.containerSocket,
		InPlace: n.cfg.InPlace, AllowMounts: n.cfg.AllowMounts, AllowPowers: n.cfg.AllowPowers,
	}
	if n.cfg.isolates() {
		if cfg.Users, err = workspace.LoadUsers(ctx, n.journal); err != nil {
			return err
		}
	}
	if n.workspace, err = workspace.Open(cfg); err != nil {
		return err
	}
	n.processes, err = process.Open(process.Config{
		Dir: n.state.Run(), Node: n.state.Node, NoCgroups: n.cfg.NoCgroups, MayChangeCgroup: true, Standby: true, LogLimit: n.cfg.Logs.Instance,
		// Any of these may be a link to another disk, so each is listed.
		Hidden: []string{string(n.state.Dir), n.state.Apps(), n.state.Run(), filepath.Dir(n.state.Catalog())},
	})
	if n.keep(n.processes, err) != nil {
		return err
	}
	n.containers, err = docker.Open(docker.Config{Dir: n.state.Containers(), Node: n.state.Node, Guard: n.processes.Guard(), LogLimit: n.cfg.Logs.Instance})
	return n.keep(n.containers, err)
}
