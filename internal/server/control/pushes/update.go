package pushes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/torpor-host/torpor/internal/core/human"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/git"
)

// maxDeploys keeps `git push --all` from making a preview of every old branch.
const maxDeploys = 5

// push is one push that is being received.
type push struct {
	*Controller
	app        name.App
	repository *git.Repository
	actions    Actions

	locked   []name.Instance // its targets so far
	tried    int             // how many deploys it has begun
	deployed bool            // whether one has succeeded
	hasMain  bool            // whether one was of main
}

// decide carries out one update, and reports whether git may move the ref.
func (p *push) decide(ctx context.Context, u git.Update, say io.Writer) bool {
	err := p.update(ctx, u, say)
	if cause := context.Cause(ctx); err != nil && cause != nil {
		err = fmt.Errorf("%w. A deploy that had begun to swap goes on; `torpor ls %s` shows how far it has come", cause, p.app)
	}
	if err != nil {
		sayf(say, "torpor: %v", err)
	}
	return err == nil
}

func sayf(say io.Writer, format string, args ...any) {
	_, _ = io.WriteString(say, human.Printable(fmt.Sprintf(format, args...))+"\n") // If this fails, the user has gone.
}

func (p *push) update(ctx context.Context, u git.Update, say io.Writer) error {
	branch, isBranch := u.Branch()
	switch {
	case u.IsTag() && (p.deployed || u.New == ""): // With push.followTags, git sends tags after their branch.
		return nil
	case !isBranch:
		return fmt.Errorf("%s is not a branch, so it was not deployed; to deploy its commit, push '%[1]s^{commit}:refs/heads/main'", u.Ref)
	}
	target := targetOf(p.app, branch)
	if target.IsDefault() && auth.CallerOf(ctx).Previews {
		return fmt.Errorf("this token is limited to previews, and %s deploys %s itself: push another branch", branch, p.app)
	}
	if !slices.Contains(p.locked, target) {
		if !p.targets.lock(target) {
			return fmt.Errorf("another push to %s is under way, so nothing was changed: push again when that has ended", target)
		}
		p.locked = append(p.locked, target)
	}
	// Git would notice this too, but only after the deploy.
	if p.repository.Head(ctx, branch) != u.Old {
		return fmt.Errorf("another push has moved %s meanwhile, so nothing was changed: push again", branch)
	}
	if u.New == "" {
		return p.remove(ctx, branch, target, say)
	}
	return p.deploy(ctx, branch, u.New, target, say)
}

func (p *push) deploy(ctx context.Context, branch, id string, target name.Instance, say io.Writer) error {
	switch other := p.otherBranchOf(target, branch); {
	case other != "":
		return fmt.Errorf("the preview %s belongs to the branch %s, so nothing was changed: rename this branch", target, other)
	case branch == "master" && p.isDeployedFromMain(ctx):
		return fmt.Errorf("%s is deployed from main, so nothing was changed; to deploy master, push master:main", p.app)
	case p.tried == maxDeploys:
		return fmt.Errorf("one push deploys at most %d branches, so %s was not deployed", maxDeploys, branch)
	}
	p.tried++
	p.hasMain = p.hasMain || branch == "main"
	pushed, err := p.repository.Commit(ctx, id)
	if err != nil || pushed.ID != id {
		return errors.Join(fmt.Errorf("what was pushed to %s is not a commit, so nothing was changed", branch), err)
	}
	pushed.Branch = branch
	pushed = pushed.Clean()
	p.repository.Remember(ctx, id)
	sayf(say, "%s: deploying %s of %s: %s", target, pushed.Short(), pushed.Branch, pushed.Subject())
	files, remove, err := p.repository.Export(ctx, id, p.cfg.Limits)
	if err == nil {
		defer remove()
		err = p.actions.Deploy(ctx, Checkout{Files: files, Commit: pushed, Target: target}, say)
	}
	if err != nil {
		// Git deletes a branch that the node does not list only if it is given the ref's full name.
		if r, exists := p.cfg.Catalog.Resolve(target); exists && r.OwnsChannel() && p.repository.Head(ctx, branch) == "" {
			err = fmt.Errorf("%w\nThe preview %s stays until it expires, or until you push --delete refs/heads/%s", err, target, branch)
		}
		return fmt.Errorf("%w\ntorpor: the deploy of %s failed, so the push of %s is refused", err, pushed.Short(), pushed.Branch)
	}
	p.deployed = true
	return nil
}

// isDeployedFromMain reports whether main is the app's branch. The repository alone cannot
// tell, because it is only a cache, and takes no branch whose deploy has failed.
func (p *push) isDeployedFromMain(ctx context.Context) bool {
	if stable := p.cfg.Catalog.Installed(p.app, name.Stable); stable != nil && stable.Commit != nil && stable.Commit.Branch == "main" {
		return true
	}
	return p.hasMain || p.repository.Head(ctx, "main") != ""
}

// remove removes a deleted branch's preview. It never touches an instance that only has the same name.
func (p *push) remove(ctx context.Context, branch string, target name.Instance, say io.Writer) error {
	if target.IsDefault() {
		return fmt.Errorf("%s is not deleted, because it deploys %s itself; `torpor app rm %[2]s` removes the app", branch, p.app)
	}
	if r, exists := p.cfg.Catalog.Resolve(target); !exists || !r.OwnsChannel() || p.otherBranchOf(target, branch) != "" {
		sayf(say, "%s has no preview to remove", branch)
		return nil
	}
	if err := p.actions.Remove(ctx, target); err != nil {
		return err
	}
	sayf(say, "removed the preview %s", target)
	return nil
}

// otherBranchOf returns the branch that has a preview already, if two branches' names lead to the same one. Otherwise it returns "".
func (p *push) otherBranchOf(target name.Instance, branch string) string {
	r, exists := p.cfg.Catalog.Resolve(target)
	if !exists || !r.OwnsChannel() || r.Release.Commit == nil {
		return ""
	}
	if other := r.Release.Commit.Branch; other != branch && targetOf(p.app, other) == target {
		return other
	}
	return ""
}

// targets lets one push at a time deploy to each instance. The zero value is ready to use.
type targets struct {
	mu   sync.Mutex // guards busy
	busy map[name.Instance]bool
}

func (t *targets) lock(n name.Instance) (locked bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.busy[n] {
		return false
	}
	if t.busy == nil {
		t.busy = make(map[name.Instance]bool)
	}
	t.busy[n] = true
	return true
}

func (t *targets) unlock(all []name.Instance) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, n := range all {
		delete(t.busy, n)
	}
}
