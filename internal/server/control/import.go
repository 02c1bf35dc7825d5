package control

import (
	"cmp"
	"context"
	"fmt"
	"runtime/debug"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// bulkImport is the number of rows from which an import leaves enough garbage
// to be worth returning to the system at once.
const bulkImport = 10_000

// Import is a list of instances to add.
type Import struct {
	File      string          `json:"file"` // the name that errors give the list
	Rows      []tenantcsv.Row `json:"rows"`
	ReuseData bool            `json:"reuse_data,omitzero"`
}

// Imported is the result of an import.
type Imported struct {
	Added     int `json:"added"`
	Unchanged int `json:"unchanged"` // instances that existed already, with the same settings
}

// Import adds an instance for each row. If any row is refused, it adds none.
func (c *Control) Import(ctx context.Context, app name.App, list Import) (result Imported, err error) {
	if len(list.Rows) >= bulkImport {
		defer debug.FreeOSMemory()
	}
	err = c.cfg.Catalog.Update(ctx, func(tx *catalog.Tx) error {
		batch := importBatch{
			Control: c, tx: tx, app: app, reuseData: list.ReuseData, placer: c.newPlacer(),
			claims: c.claimsOf(CallerOf(ctx).Grant), kept: c.keptData(app), seen: make(map[name.Instance]bool, len(list.Rows)),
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
	*Control
	tx        *catalog.Tx
	app       name.App
	reuseData bool
	claims    claims
	placer    *placer
	kept      keptData
	seen      map[name.Instance]bool
	result    Imported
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
	change := InstanceChange{Channel: row.Channel, AddHosts: row.Hosts}
	after, err := change.applyChange(*cmp.Or(before.Instance, &catalog.Instance{Name: n, Channel: name.Stable}))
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
	if _, err := b.kept.assign(b.tx, after, b.reuseData && hasData); err != nil {
		return err
	}
	b.result.Added++
	return b.put(b.tx, b.claims, b.placer, after)
}
