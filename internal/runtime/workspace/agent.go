package workspace

import (
	"context"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Agent returns an instance's data directory, and the user that may reach it, which is nil for the node's own.
func (w *Workspace) Agent(ctx context.Context, r catalog.Resolved) (dir string, _ *runner.User, _ error) {
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	return w.DataDir(r.Name, r.ID), user, err
}
