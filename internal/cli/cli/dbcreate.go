package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/torpor-host/torpor/internal/cli/database"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/client"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
)

var errNotInstalled = errors.New("the node lacks its packages")

// newDatabase is what `torpor db create` was asked for.
type newDatabase struct {
	database.Recipe
	name         name.App
	app          name.App // the app that is to use it
	image        string   // empty for the node's packages
	onlyPackages bool
	reuseData    bool
}

// attachedDatabase is what `torpor db create --json` prints.
type attachedDatabase struct {
	Database name.App        `json:"database"`
	Engine   manifest.Engine `json:"engine"`
	App      name.App        `json:"app"`
	Variable string          `json:"variable"` // the app's variable that has the URL
}

func (c *cli) dbCreate() *cobra.Command {
	var (
		db        newDatabase
		onlyPrint bool
	)
	cmd := c.withJSON(&cobra.Command{
		Use: "create postgres|mariadb|redis NAME", Short: "Make a database, and give an app its URL",
		Long: "Make a private database that sleeps with an app, and give that app DATABASE_URL or REDIS_URL. The app's tenants\n" +
			"and previews each get their own. It runs from the node's packages or, if the node lacks them, from the official image.\n" +
			"If NAME is such a database already, it is only attached to the app.",
		Example: "  torpor db create postgres db --for blog",
		Args:    cobra.ExactArgs(2),
	})
	flags, chosenApp := cmd.Flags(), c.forFlag(cmd)
	flags.StringVar(&db.image, "image", "", "run this `image`, such as postgres:16, and not the node's packages")
	flags.BoolVar(&db.onlyPackages, "packages", false, "fail if the node lacks the packages")
	flags.BoolVar(&db.reuseData, "reuse-data", false, "use the data kept from an earlier database of this name")
	flags.BoolVar(&onlyPrint, "print", false, "print the database's manifest, and make nothing")
	cmd.MarkFlagsMutuallyExclusive("image", "packages")
	cmd.MarkFlagsMutuallyExclusive("print", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if db.Recipe, err = database.For(manifest.Engine(args[0])); err != nil {
			return err
		}
		if db.name, err = name.ParseApp(args[1]); err != nil {
			return err
		}
		if strings.ContainsFunc(db.image, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return fault.Invalid.Errorf("--image is %.80q: give a name such as %s", db.image, db.Image)
		}
		if onlyPrint {
			_, err := io.WriteString(c.out, db.Manifest(db.name, db.image))
			return err
		}
		if db.app, err = chosenApp(); err != nil {
			return err
		}
		if db.app == db.name {
			return fault.Invalid.Errorf("a database is an app of its own, and needs another name than %s, such as %[1]s-db", db.app)
		}
		node, err := c.client()
		if err != nil {
			return err
		}
		if err := c.ensureDatabase(cmd.Context(), node, db); err != nil {
			return err
		}
		return c.attachDatabase(cmd.Context(), node, db)
	}
	return cmd
}

// ensureDatabase deploys a database, unless it has run before.
func (c *cli) ensureDatabase(ctx context.Context, node *client.Client, db newDatabase) error {
	switch status, err := node.Status(ctx, db.name.Default()); {
	case fault.KindOf(err) == fault.NotFound:
	case err != nil:
		return err
	case status.Database != db.Engine:
		return fault.Conflict.Errorf("there is an app %s, which is not a %s database, so nothing was changed: choose another name", db.name, db.Title)
	case status.Good == 0 && status.Incomplete == nil: // An earlier try has failed.
	case db.image != "":
		return fault.Conflict.Errorf("%s exists, so nothing was changed: to change its image, edit and deploy the manifest that --print shows; "+
			"to attach it, leave out --image", db.name)
	default:
		c.progress.linef("%s exists, and keeps its data", db.name)
		return nil
	}
	release, err := shipDatabase(ctx, node, db, c.progress)
	if errors.Is(err, errNotInstalled) && !db.onlyPackages {
		c.progress.linef("%s: the node has no %s, so it is to run the image %s", db.name, db.Title, db.Image)
		db.image = db.Image
		if release, err = shipDatabase(ctx, node, db, c.progress); err != nil {
			err = fmt.Errorf("%w\nTo do without Docker, install %s on the node, as with `apt install %s`", err, db.Title, db.Packages)
		}
	} else if errors.Is(err, errNotInstalled) {
		err = fmt.Errorf("%s cannot run, as %w: install them there, as with `apt install %s`, or give --image %s", db.Title, err, db.Packages, db.Image)
	}
	if err != nil {
		return err
	}
	return c.startDatabase(ctx, node, db, release)
}

// shipDatabase makes a release that has only the database's manifest.
func shipDatabase(ctx context.Context, node *client.Client, db newDatabase, progress *printer) (release types.Release, err error) {
	empty, err := os.MkdirTemp("", "torpor-db-")
	if err != nil {
		return release, err
	}
	defer func() { _ = os.Remove(empty) }()
	var summary bundle.Summary // set before the stream ends
	isInstalled := true
	shipment := types.Shipment{App: db.name, Channel: name.Stable, Digest: func() string { return summary.Digest }}
	shipment.Output = func(lines []string) {
		isInstalled = isInstalled && !slices.ContainsFunc(lines, func(line string) bool { return strings.HasSuffix(line, database.NotInstalled) })
		progress.linef("  | %s", strings.Join(lines, "\n  | "))
	}
	err = pipe(func(w io.Writer) (err error) {
		summary, _, err = bundle.Pack(w, empty, bundle.PackOptions{Manifest: []byte(db.Manifest(db.name, db.image))})
		return err
	}, func(r io.Reader) (err error) {
		shipment.Bundle = r
		release, err = node.Ship(ctx, shipment)
		return err
	})
	if err != nil && !isInstalled {
		return release, errNotInstalled
	}
	return release, err
}

// startDatabase promotes a database's release, waits until its server has run, and puts it to sleep.
func (c *cli) startDatabase(ctx context.Context, node *client.Client, db newDatabase, release types.Release) error {
	promoted, err := node.Promote(ctx, db.name, name.Stable, types.Promotion{Release: release.Release, IfNewest: true, ReuseData: db.reuseData})
	if err != nil {
		return err
	}
	teller := *c // Standard output gets only the command's own result.
	teller.json, teller.out = false, c.progress
	if err := teller.follow(ctx, node, promoted, &following{channel: name.Stable, timeout: defaultWatchTimeout}); err != nil {
		return err
	}
	_, _ = node.Do(ctx, db.name.Default(), types.Sleep) // If an app uses it already, it stays awake.
	c.moveToApp(ctx, node, db)
	c.progress.linef("%s runs %s from %s; `torpor db create %s %[1]s --print%[5]s` shows its manifest",
		db.name, db.Title, cmp.Or(db.image, "the node's packages"), db.Engine, imageFlag(db.image))
	return nil
}

// moveToApp takes a new database to its app's node, in a cluster. If that fails, the node refuses to attach it, and says why.
func (c *cli) moveToApp(ctx context.Context, node *client.Client, db newDatabase) {
	app, errApp := node.Status(ctx, db.app.Default())
	own, errOwn := node.Status(ctx, db.name.Default())
	if errApp != nil || errOwn != nil || app.Node == own.Node {
		return
	}
	c.progress.linef("%s: moving to %s, where %s is", db.name, app.Node, db.app)
	if _, err := node.Move(ctx, db.name.Default(), name.Node(app.Node)); err != nil {
		c.warn([]string{err.Error()})
	}
}

func imageFlag(image string) string {
	if image == "" {
		return ""
	}
	return " --image " + manifest.Quote(image)
}
