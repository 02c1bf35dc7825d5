package instances

import (
	"fmt"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// KeptData maps a name to the data that was kept from the latest instance of that name.
type KeptData map[name.Instance]keptDir

type keptDir struct {
	catalog.Tombstone
	dir string
}

// KeptData returns the data that was kept from an app's removed instances.
func (c *Controller) KeptData(app name.App) KeptData {
	kept := make(KeptData)
	for _, l := range c.cfg.Catalog.Tombstones(app) {
		if !l.Delete {
			kept[l.Instance] = keptDir{Tombstone: l, dir: c.whereIs(l)}
		}
	}
	return kept
}

// Assign gives a new instance its id, which decides its data directory. With reuse
// that is the id of the kept data. It returns a notice if there is kept data which the
// instance does not get, since the user may have wanted it.
func (k KeptData) Assign(tx *catalog.Tx, i *catalog.Instance, reuse bool) (notice string, err error) {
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
		notice = fmt.Sprintf("%s starts with no data, as --reuse-data was not given; the data of an earlier instance of that name is still in %s", i.Name, l.dir)
	}
	i.ID = name.NewID()
	return notice, nil
}
