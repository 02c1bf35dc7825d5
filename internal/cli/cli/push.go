package cli

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/pushes"
	"github.com/torpor-host/torpor/internal/server/node"
	"github.com/torpor-host/torpor/internal/store/statedir"
)

// pushDeployer returns what a node runs for a git push: `torpor deploy` of the pushed files. So a
// push ships the same files, and prints the same build, watch and errors, as that command does.
//
// This runs inside the node, on files that a caller has sent. Nothing on the way from here to the API
// may run those files, or read the machine's files or variables because the manifest names them.
func pushDeployer(state statedir.Dir) node.PushDeployer {
	return func(ctx context.Context, api *client.Client, pushed pushes.Checkout, say io.Writer) error {
		out := &printer{w: say}
		c := &cli{out: out, progress: out, given: api, stateFlag: string(state)}
		s, err := c.readPushed(pushed)
		if err != nil {
			return err
		}
		opts, err := c.packOptions(s)
		if err != nil {
			return err
		}
		if err := pushed.CheckWhole(opts); err != nil {
			return err
		}
		promoted, err := c.shipAndPromote(ctx, api, s, deployment{channel: name.Stable, preview: pushed.Target.Local(), ttl: types.DefaultTTL})
		if err != nil {
			return err
		}
		return c.follow(ctx, api, promoted, &following{timeout: defaultWatchTimeout})
	}
}

// readPushed is [cli.readSource] for a push. Its errors name no path on the node.
func (c *cli) readPushed(pushed pushes.Checkout) (source, error) {
	data, err := c.readInput(filepath.Join(pushed.Dir, manifest.File), manifest.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return source{}, fault.Invalid.Errorf("the commit has no %s at its top: run `torpor init`, and commit the file that it writes", manifest.File)
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return source{}, fault.Invalid.Errorf("read %s: %w", manifest.File, failure.Err)
	}
	if err != nil {
		return source{}, err
	}
	m, err := manifest.Parse(manifest.File, data)
	if err != nil {
		return source{}, err
	}
	if app := pushed.Target.App(); m.Name != app {
		return source{}, fault.Invalid.Errorf("%s names the app %s, and this remote is for %s: end its address in /%[2]s.git", manifest.File, m.Name, app)
	}
	c.warn(m.Warnings())
	return source{dir: pushed.Dir, manifest: m, pushed: &pushed.Commit}, nil
}
