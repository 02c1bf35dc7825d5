package git

import (
	"context"
	"os"
	"path/filepath"

	"github.com/torpor-host/torpor/internal/core/commit"
)

// CommitOf returns the commit that is checked out in dir, which may be below the repository's top. It returns
// nil if git is missing or refuses the repository, or if the commit has no file in dir.
func CommitOf(ctx context.Context, dir string) *commit.Commit {
	if !isInCheckout(dir) {
		return nil
	}
	// These flags keep git from writing to the checkout, and from starting a daemon for it.
	git := program{flags: []string{"-C", dir, "--no-optional-locks", "-c", "core.fsmonitor="}}
	if files, err := git.ask(ctx, "ls-tree", "HEAD"); err != nil || files == "" {
		return nil
	}
	found, err := git.commitAt(ctx, "HEAD")
	if err != nil {
		return nil
	}
	changes, err := git.ask(ctx, "status", "--porcelain", "--untracked-files=normal", "--", ".")
	if err != nil {
		return nil
	}
	found.Changed = changes != ""
	found.Branch, _ = git.ask(ctx, "branch", "--show-current") // The branch may stay unknown.
	return new(found.Clean())
}

func isInCheckout(dir string) bool {
	dir, err := filepath.Abs(dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	for ; err == nil; dir = filepath.Dir(dir) {
		if _, missing := os.Lstat(filepath.Join(dir, ".git")); missing == nil {
			return true
		}
		if dir == filepath.Dir(dir) {
			break
		}
	}
	return false
}
