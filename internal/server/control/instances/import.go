package instances

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/server/control/auth"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// bulkImport is the number of rows from which an import leaves enough garbage
// to be worth returning to the system at once.
const bulkImport = 10_000

// Import adds an instance for each row. If any row is refused, it adds none.
func (c *Controller) Import(ctx context.Context, app name.App, list types.Import) (result types.Imported, err error) {
	if len(list.Rows) >= bulkImport {
		defer debug.FreeOSMemory()
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		batch := importBatch{
			Controller: c, tx: tx, app: app, reuseData: list.ReuseData, placer: c.NewPlacer(),
			claims: c.ClaimsOf(auth.CallerOf(ctx).Grant), kept: c.KeptData(app), seen: make(map[name.Instance]bool, len(list.Rows)),
		}
		for _, row := range list.Rows {
			if err := batch.add(row); err != nil {
				return fmt.Errorf("%s:%d: %w; nothing was imported", cmp.Or(list.File, "import"), row.Line, err)
			}
		}
		result = batch.result
		return nil
	})
	return result, err
}

type importBatch struct {
	*Controller
	tx        *catalog.Tx
	app       name.App
	reuseData bool
	claims    Claims
	placer    *Placer
	kept      KeptData
	seen      map[name.Instance]bool
	result    types.Imported
}

func (b *importBatch) add(row tenantcsv.Row) error {
	n, err := name.ParseInstance(string(row.Instance))
	switch {
	case err != nil:
		return err
	case n.App() != b.app || b.seen[n]:
		return fault.Invalid.Errorf("%s is listed twice, or is not an instance of %s", n, b.app)
	}
	b.seen[n] = true
	before, exists := b.cfg.Catalog.Resolve(n)
	change := types.InstanceChange{Channel: row.Channel, AddHosts: row.Hosts}
	after, err := applyChange(change, *cmp.Or(before.Instance, &catalog.Instance{Name: n, Channel: name.Stable}))
	switch {
	case err != nil:
		return err
	case exists && before.IsPreview():
		return errIsPreview(n)
	case exists && sameSettings(before.Instance, after):
		b.result.Unchanged++
		return nil
	case exists:
		return fault.Conflict.Errorf("%s exists with other settings, which `torpor instance set` changes", n)
	}
	_, hasData := b.kept[n]
	if _, err := b.kept.Assign(b.tx, after, b.reuseData && hasData); err != nil {
		return err
	}
	b.result.Added++
	return b.Put(b.tx, b.claims, b.placer, after)
}
