package pushes

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/git"
)

const (
	// maxPushes is how many pushes may use one repository at once.
	maxPushes = 8
	// closeTimeout bounds git's compacting of a repository, for which the next push waits.
	closeTimeout = 2 * time.Minute
)

var errNoGit = fault.Unavailable.Errorf("git is not installed on this node: install it there, as with `apt install git`, or use `torpor deploy`")

// repositories has the repositories that are in use. The first user opens one, and the last closes it.
type repositories struct {
	mu    sync.Mutex // guards inUse, and each entry's calls
	inUse map[repositoryKey]*shared
}

// repositoryKey names a repository. Tokens for previews have one of their own, so that they
// can neither build on the history that others have pushed, nor fill or move anything there.
type repositoryKey struct {
	app      name.App
	previews bool
}

type shared struct {
	calls int // the calls that use the repository, or wait for it

	turn  chan struct{} // has a value while a call reads or changes the fields below
	users int
	open  *git.Repository // nil if there is no user
}

// join counts a call in. It must be followed by drop.
func (r *repositories) join(key repositoryKey) (*shared, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inUse == nil {
		r.inUse = make(map[repositoryKey]*shared)
	}
	s := r.inUse[key]
	if s == nil {
		s = &shared{turn: make(chan struct{}, 1)}
		r.inUse[key] = s
	}
	if s.calls == maxPushes {
		return nil, fault.TooMany.Errorf("%d pushes to %s are under way: push again when one has ended", maxPushes, key.app)
	}
	s.calls++
	return s, nil
}

func (r *repositories) drop(key repositoryKey) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inUse[key].calls--
	if r.inUse[key].calls == 0 {
		delete(r.inUse, key)
	}
}

// enter returns the caller's repository for an app. The app cannot be removed until leave is called.
func (c *Controller) enter(ctx context.Context, app name.App) (_ *git.Repository, leave func(), err error) {
	if !git.IsInstalled() {
		return nil, nil, errNoGit
	}
	key := repositoryKey{app: app, previews: auth.CallerOf(ctx).Previews}
	s, err := c.repositories.join(key)
	if err != nil {
		return nil, nil, err
	}
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		c.repositories.drop(key)
		return nil, nil, context.Cause(ctx)
	}
	defer func() { <-s.turn }()
	unlock, err := c.open(ctx, key, s)
	if err != nil {
		c.repositories.drop(key)
		return nil, nil, err
	}
	return s.open, func() {
		s.turn <- struct{}{}
		c.close(ctx, app, s, unlock)
		<-s.turn
		c.repositories.drop(key)
	}, nil
}

// open adds a user to a repository, and locks the app's files for it. The caller must have the turn.
func (c *Controller) open(ctx context.Context, key repositoryKey, s *shared) (unlock func(), err error) {
	if s.users > 0 && s.open.Size() > c.cfg.Limits.Bytes {
		return nil, fault.TooMany.Errorf("the repository of %s is full until the pushes that are under way have ended: push again then", key.app)
	}
	if unlock, err = c.cfg.Releases.LockFilesForShipping(key.app); err != nil {
		return nil, err
	}
	if s.users == 0 {
		var dir string
		if dir, err = c.cfg.Workspace.Repository(ctx, key.app, key.previews); err == nil {
			s.open, err = git.Open(ctx, dir)
		}
	}
	if err != nil {
		unlock()
		return nil, err
	}
	s.users++
	return unlock, nil
}

// close undoes open. The caller must have the turn.
func (c *Controller) close(ctx context.Context, app name.App, s *shared, unlock func()) {
	s.users--
	if s.users > 0 {
		unlock()
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	err := s.open.Close(ctx, c.cfg.Limits.Bytes)
	s.open = nil
	unlock()
	// An app with no release cannot be removed by name, so nothing of it may stay.
	if err = errors.Join(err, c.cfg.Releases.RemoveIfBare(app)); err != nil {
		c.cfg.Log.Warn("a repository could not be tidied", "app", app, "error", err)
	}
}
