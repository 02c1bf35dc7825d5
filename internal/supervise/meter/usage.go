package meter

import (
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/usage"
	"github.com/torpor-host/torpor/internal/runtime/runner"
)

// Tally returns the node's tally, to which the meter adds what it measures.
func (m *Meter) Tally() *usage.Tally { return &m.tally }

// TakeUse brings the tally up to date, and empties it.
func (m *Meter) TakeUse() map[name.Instance]*usage.Use {
	m.mu.Lock()
	defer m.mu.Unlock()
	for n := range m.gauges {
		m.countTime(n)
	}
	return m.tally.Take()
}

// NoteCPU counts the processor time that a tracked launch has used in all, as it is about to end or has ended.
func (m *Meter) NoteCPU(label runner.Label, total time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if g := m.gaugeOf(label); g != nil {
		m.countCPU(g, total)
	}
}

// countCPU counts what a total adds. A total falls when a process ends unreaped. The caller holds m.mu.
func (m *Meter) countCPU(g *gauge, total time.Duration) {
	if total > g.cpu && !g.adopted {
		m.tally.Add(g.label.Instance, usage.Use{CPU: total - g.cpu})
	}
	g.cpu, g.adopted = max(g.cpu, total), false
}

// countTime counts an instance's time awake up to now, with its launches' memory as last measured. The caller holds m.mu.
func (m *Meter) countTime(n name.Instance) {
	if len(m.gauges[n]) == 0 {
		return
	}
	now := time.Now()
	used := usage.Use{Awake: now.Sub(m.awakeTo[n])}
	m.awakeTo[n] = now
	for g := range m.gauges[n] {
		if g.bytes > 0 { // Otherwise the first measurement will stand for this time too.
			used.Memory += float64(g.bytes) * now.Sub(g.countedTo).Seconds()
			g.countedTo = now
		}
	}
	m.tally.Add(n, used)
}
