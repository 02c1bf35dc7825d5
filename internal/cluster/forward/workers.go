package forward

import (
	"maps"
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// departureGrace is how long a worker may still forward requests for an instance that has left it.
// Those are requests that waited there during the move, or were sent there on a stale route.
const departureGrace = 30 * time.Second

// departures lists the instances that have lately left workers.
type departures struct {
	mu sync.Mutex // guards at
	at map[departure]time.Time
}

type departure struct {
	instance name.Instance
	worker   name.ID
}

// Changed takes note of a change to the catalog. It does not block.
func (p *Peers) Changed(change catalog.Change) {
	for _, i := range change.Left {
		if p.catalog.IsWorker(i.Node) {
			p.departures.add(departure{instance: i.Name, worker: i.Node})
		}
	}
}

// HasChecked reports whether a node that forwards a request is trusted to have applied
// the instance's access rules. A worker is trusted only with what it has just owned.
func (p *Peers) HasChecked(from name.ID, n name.Instance) bool {
	return p.catalog.IsSigningNode(from) || p.departures.has(departure{instance: n, worker: from})
}

func (d *departures) add(one departure) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.at == nil {
		d.at = make(map[departure]time.Time)
	}
	d.at[one] = time.Now()
}

func (d *departures) has(one departure) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	at, left := d.at[one]
	return left && time.Since(at) <= departureGrace
}

func (d *departures) expire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.at, func(_ departure, at time.Time) bool { return time.Since(at) > departureGrace })
}
