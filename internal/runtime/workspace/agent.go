package workspace

import (
	"context"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// Agent returns what an agent process needs to read an instance's data: the data
// directory, and the user to run as. A nil user means the node's user.
func (w *Workspace) Agent(ctx context.Context, r catalog.Resolved) (dir string, _ *runner.User, _ error) {
	user, err := w.userOf(ctx, r.Name.App(), r.IsPreview())
	return w.DataDir(r.Name, r.ID), user, err
}
