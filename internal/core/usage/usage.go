// Package usage counts what instances use, for billing. The edge and the meter add to a
// [Tally] in memory, which package accounting empties into the journal once a minute.
package usage

import (
	"sync"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
)

// Use is what an instance has used over some time.
type Use struct {
	Requests int64         `json:"requests,omitzero"` // visitors' requests and TCP connections
	BytesIn  int64         `json:"bytes_in,omitzero"`
	BytesOut int64         `json:"bytes_out,omitzero"`
	Awake    time.Duration `json:"awake,omitzero"` // with any launch running
	CPU      time.Duration `json:"cpu,omitzero"`
	Memory   float64       `json:"memory,omitzero"` // in byte-seconds
}

// Add adds other to u.
func (u *Use) Add(other Use) {
	u.Requests += other.Requests
	u.BytesIn += other.BytesIn
	u.BytesOut += other.BytesOut
	u.Awake += other.Awake
	u.CPU += other.CPU
	u.Memory += other.Memory
}

// Clamp raises any figure that is below zero to zero.
func (u *Use) Clamp() {
	*u = Use{
		Requests: max(u.Requests, 0), BytesIn: max(u.BytesIn, 0), BytesOut: max(u.BytesOut, 0),
		Awake: max(u.Awake, 0), CPU: max(u.CPU, 0), Memory: max(u.Memory, 0),
	}
}

// Tally has the use since it was last emptied, so an instance that has done nothing
// takes no memory. The zero value is ready to use, and a nil Tally counts nothing.
type Tally struct {
	mu   sync.Mutex
	used map[name.Instance]*Use
}

// Add counts some use by an instance.
func (t *Tally) Add(n name.Instance, u Use) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	sum := t.used[n]
	if sum == nil {
		if t.used == nil {
			t.used = make(map[name.Instance]*Use)
		}
		sum = new(Use)
		t.used[n] = sum
	}
	sum.Add(u)
}

// Take empties the tally, and returns what it had.
func (t *Tally) Take() map[name.Instance]*Use {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := t.used
	t.used = nil
	return all
}

// Account counts one instance's traffic. The zero value counts nothing.
type Account struct {
	Tally    *Tally
	Instance name.Instance
}

// Request counts a request.
func (a Account) Request() { a.Tally.Add(a.Instance, Use{Requests: 1}) }

// Received counts bytes from a visitor.
func (a Account) Received(bytes int64) {
	if bytes != 0 {
		a.Tally.Add(a.Instance, Use{BytesIn: bytes})
	}
}

// Sent counts bytes to a visitor.
func (a Account) Sent(bytes int64) {
	if bytes != 0 {
		a.Tally.Add(a.Instance, Use{BytesOut: bytes})
	}
}
