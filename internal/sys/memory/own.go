package memory

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// The process is quiet if it has allocated less than quietBytes in quietTime.
	quietTime, quietBytes = 15 * time.Second, 1 << 20
	// worthBytes is how much the process must have allocated since it last returned
	// memory, for another collection to be worthwhile.
	worthBytes = 8 << 20
)

// GiveBackWhenQuiet returns this process's garbage to the system after each busy period, until ctx ends.
// Otherwise Go would keep about twice the memory that is in use, which apps could use instead.
func GiveBackWhenQuiet(ctx context.Context) {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	afterBusySpells(ctx, func() uint64 { metrics.Read(sample); return sample[0].Value.Uint64() }, debug.FreeOSMemory)
}

func afterBusySpells(ctx context.Context, allocated func() uint64, do func()) {
	last := allocated()
	for done, tick := last, time.Tick(quietTime); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		now := allocated()
		if now-last < quietBytes && now-done >= worthBytes {
			do()
			done = now
		}
		last = now
	}
}
