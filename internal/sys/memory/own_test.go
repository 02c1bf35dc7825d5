package memory

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestMemoryIsGivenBackOnceAfterABusySpellAndNeverInOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allocated, times atomic.Uint64
		go afterBusySpells(t.Context(), allocated.Load, func() { times.Add(1) })
		time.Sleep(time.Hour)
		for range 3600 {
			allocated.Add(quietBytes)
			time.Sleep(time.Second)
		}
		during := times.Load()
		time.Sleep(time.Hour)
		if during != 0 || times.Load() != 1 {
			t.Errorf("it was given back %d times by the spell's end, and %d in all", during, times.Load())
		}
	})
}
