// Package pushes turns a git push into a deploy. Git's own programs receive the push, and ask
// about each branch before they move it (update.go). A branch moves only if its deploy succeeds, so git's exit
// status is the deploy's. repositories.go shares each app's repositories among its pushes.
//
// A repository belongs to the node that got the push, and is only a cache. Releases reach other nodes as always.
package pushes

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/server/control/releases"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/git"
)

// Config holds what a [Controller] works with.
type Config struct {
	Releases *releases.Controller

	Catalog   *catalog.Catalog
	Workspace *workspace.Workspace
	Limits    bundle.Limits // bound a push, a commit's files and a repository
	Log       *slog.Logger
}

// Controller receives pushes.
type Controller struct {
	cfg          Config
	repositories repositories
	targets      targets
}

// New returns a Controller.
func New(cfg Config) *Controller { return &Controller{cfg: cfg} }

// Checkout is a pushed commit's files, and where they are to run.
type Checkout struct {
	git.Files
	Commit commit.Commit
	Target name.Instance // the app's default instance stands for its stable channel; any other is a preview
}

// Actions are what a push does, with the permissions of its caller.
type Actions struct {
	// Deploy returns once the deploy has succeeded or failed. It writes whole lines to say.
	Deploy func(ctx context.Context, c Checkout, say io.Writer) error
	Remove func(ctx context.Context, preview name.Instance) error
}

// Advertise writes the refs that the caller's git is to take for known. It first forgets
// the branches whose previews have gone, so that pushing one again makes its preview again.
func (c *Controller) Advertise(ctx context.Context, app name.App, w io.Writer) error {
	repository, leave, err := c.enter(ctx, app)
	if err != nil {
		return err
	}
	defer leave()
	branches, err := repository.Branches(ctx)
	if err != nil {
		return err
	}
	for _, branch := range branches {
		target := targetOf(app, branch)
		if r, exists := c.cfg.Catalog.Resolve(target); target.IsDefault() || exists && r.OwnsChannel() {
			continue
		}
		if err := repository.DeleteBranch(ctx, branch); err != nil {
			return err
		}
	}
	return repository.Advertise(ctx, w)
}

// Receive takes a push, whose size is negative if it is not known, and writes git's answer. A refused
// branch or a failed deploy is part of that answer, and is not an error.
func (c *Controller) Receive(ctx context.Context, app name.App, request io.Reader, size int64, answer io.Writer, actions Actions) error {
	tooLarge := fault.Invalid.Errorf("the push is over the limit of %s, which `serve --max-bundle` sets, so nothing was deployed. "+
		"A shallow clone, or `torpor deploy`, sends no history", human.Bytes(c.cfg.Limits.Bytes))
	if size > c.cfg.Limits.Bytes {
		return tooLarge
	}
	repository, leave, err := c.enter(ctx, app)
	if err != nil {
		return err
	}
	defer leave()
	p := &push{Controller: c, app: app, repository: repository, actions: actions}
	defer func() { c.targets.unlock(p.locked) }() // Git has moved the branches by then.
	err = repository.Receive(ctx, request, c.cfg.Limits.Bytes, answer, func(u git.Update, say io.Writer) bool { return p.decide(ctx, u, say) })
	if errors.Is(err, git.ErrTooLarge) {
		return tooLarge
	}
	return err
}
