package control

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// keptData is, for each name, the data of the latest instance that had it.
type keptData map[name.Instance]keptDir

type keptDir struct {
	catalog.Tombstone
	dir string
}

func (c *Control) keptData(app name.App) keptData {
	kept := make(keptData)
	for _, l := range c.cfg.Catalog.Tombstones(app) {
		if !l.Delete {
			kept[l.Instance] = keptDir{Tombstone: l, dir: c.whereIs(l)}
		}
	}
	return kept
}

// assign gives a new instance its id, and so its data directory. It returns a
// notice if that passes over data which the user may have meant to have.
func (k keptData) assign(tx *catalog.Tx, i *catalog.Instance, reuse bool) (notice string, err error) {
	l, exists := k[i.Name]
	i.Created = time.Now().UnixMilli()
	switch {
	case reuse && exists:
		i.ID = l.ID
		i.Node = l.Node
		i.Epoch = l.Epoch
		i.Reused = true
		tx.DeleteTombstone(l.Tombstone)
		return "", nil
	case reuse:
		return "", fault.NotFound.Errorf("no data was kept from an earlier %s: leave out --reuse-data", i.Name)
	case exists:
		notice = fmt.Sprintf("%s starts with no data, as --reuse-data was not given; an earlier one's is still in %s", i.Name, l.dir)
	}
	i.ID = name.NewID()
	return notice, nil
}
