package workspace

import (
	"context"

	"github.com/torpor-host/torpor/internal/core/name"
)

// repositoriesDir has an app's git repositories. Only the node can enter it.
const repositoriesDir = "git"

// Repository returns the path for the repository that receives an app's pushes, or those of its tokens for previews.
func (w *Workspace) Repository(ctx context.Context, app name.App, previews bool) (string, error) {
	if _, err := w.prepare(ctx, app); err != nil {
		return "", err
	}
	which := "app"
	if previews {
		which = "previews"
	}
	return w.path(app, repositoriesDir, which), ensureDir(w.path(app, repositoriesDir), 0o700)
}
