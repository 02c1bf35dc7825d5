package api

import (
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/tenantcsv"
)

// importTimeout is how long an import's body may take to arrive. It makes an
// import that stalls give back its memory.
const importTimeout = 10 * time.Minute

var errImportsBusy = fault.TooMany.Errorf("this import and the others under way are together over the limits of one, so nothing was imported: send it again when they have ended")

// importSize measures what imports hold in memory.
type importSize struct{ bytes, rows, hosts int }

func (s importSize) plus(o importSize) importSize {
	return importSize{bytes: s.bytes + o.bytes, rows: s.rows + o.rows, hosts: s.hosts + o.hosts}
}

func (s importSize) minus(o importSize) importSize {
	return importSize{bytes: s.bytes - o.bytes, rows: s.rows - o.rows, hosts: s.hosts - o.hosts}
}

// importRoom keeps all the imports in progress, taken together, within the limits of a
// single import. Each import takes room as its body is read. So small imports run side by
// side, and none waits for a slow one. The zero value is empty.
type importRoom struct {
	mu   sync.Mutex // guards used, and the size of every claim
	used importSize
}

// importClaim is the room that one import has taken.
type importClaim struct {
	room *importRoom
	size importSize
}

// grow takes more room. If there is none, it gives up the whole claim in the same
// step. So when two imports meet at the limit, only one is refused.
func (c *importClaim) grow(by importSize) error {
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	total := c.room.used.plus(by)
	if total.bytes > tenantcsv.MaxSize || total.rows > tenantcsv.MaxRows || total.hosts > maxImportHosts {
		c.freeLocked()
		return errImportsBusy
	}
	c.room.used = total
	c.size = c.size.plus(by)
	return nil
}

// free gives back all of the claim's room. It is safe to call more than once.
func (c *importClaim) free() {
	c.room.mu.Lock()
	defer c.room.mu.Unlock()
	c.freeLocked()
}

func (c *importClaim) freeLocked() {
	c.room.used = c.room.used.minus(c.size)
	c.size = importSize{}
}
