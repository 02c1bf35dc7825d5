package nodes

import (
	"context"
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// These are the apps. They differ in which of their releases have data.failover and data.durable.
const (
	pinned  name.App = "pinned"  // none, and none replicates
	roaming name.App = "roaming" // all
	fickle  name.App = "fickle"  // some
)

// These values are in every release's manifest.
const (
	idle   = 6 * time.Second
	settle = 2 * time.Second
	drain  = 10 * time.Second
)

// failing is the argument with which a command fails.
const failing = "fail"

var (
	apps = []name.App{pinned, roaming, fickle}
	// instances has the instances in their initial state.
	instances = []catalog.Instance{
		{Name: "pinned", ID: 11, Node: 1, Channel: name.Stable},
		{Name: "roaming/one", ID: 12, Node: 1, Channel: name.Stable},
		{Name: "roaming/two", ID: 13, Node: 2, Channel: name.Stable},
		{Name: "fickle/one", ID: 14, Node: 2, Channel: name.Stable},
		{Name: "fickle/two", ID: 15, Node: 3, Channel: name.Stable},
	}
)

// release is what a user ships.
type release struct {
	app                      name.App
	failover, durable        bool
	migrates, migrationFails bool
	crashes                  bool
}

func soundRelease(app name.App) release {
	return release{app: app, failover: app != pinned, durable: app == roaming}
}

func randomRelease(d dice, app name.App) release {
	r := release{app: app, failover: app == roaming || app == fickle && d.oneIn(2), migrates: d.oneIn(3), crashes: d.oneIn(6)}
	r.durable = app == roaming || app == fickle && d.oneIn(3)
	r.migrationFails = r.migrates && d.oneIn(4)
	return r
}

func command(fails bool) string {
	if fails {
		return fmt.Sprintf("['./app', %q]", failing)
	}
	return "['./app']"
}

func (r release) manifest() (*manifest.Manifest, error) {
	const format = "name = %q\ncommand = %s\nsleep.idle = '%s'\ndata.replicate = %t\ndata.failover = %t\ndata.durable = %t\n" +
		"[deploy]\nsnapshot = false\nsettle = '%s'\ndrain = '%s'\n"
	text := fmt.Appendf(nil, format, r.app, command(r.crashes), idle, r.app != pinned, r.failover, r.durable, settle, drain)
	if r.migrates {
		text = fmt.Appendf(text, "migrate = %s\n", command(r.migrationFails))
	}
	return manifest.Parse(manifest.File, text)
}

// deploy records a release and installs it.
func (n *node) deploy(ctx context.Context, r release) error {
	m, err := r.manifest()
	if err != nil {
		n.t.Error(err)
		return err
	}
	return n.catalog.Update(ctx, func(tx *catalog.Tx) error {
		next := &catalog.Release{App: r.app, Number: 1, Manifest: m}
		if last := n.catalog.Installed(r.app, name.Stable); last != nil {
			next.Number, next.LastHold = last.Number+1, last.LastHold
		}
		if m.Holds() {
			next.LastHold = next.Number
		}
		tx.PutRelease(next)
		tx.PutChannel(r.app, name.Stable, rollout.Pointer{Release: next.Number, Serial: tx.NextSerial()})
		return nil
	})
}
