package walstream

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/sys/fswatch"
)

// The kernel gives no notice of a write through a memory mapping, and even the file's timestamps may stay as they
// were. So a file that is known to be written in that way is read again by every collect.

// sampleSize is how many files are checked in each interval for changes that the kernel did not report.
const sampleSize = 256

// sample looks for files that have changed with no notice, and forgets mapped files that have gone quiet.
func (t *tracker) sample() {
	if !t.complete {
		return
	}
	if len(t.sampled) == 0 {
		t.sampled = slices.Collect(maps.Keys(t.entries))
	}
	some := t.sampled[:min(len(t.sampled), sampleSize)]
	t.sampled = t.sampled[len(some):]
	var changed []string
	for _, at := range some {
		e := t.entries[at]
		if e == nil || !e.Mode.IsRegular() || t.databases[at] != nil {
			continue
		}
		if info, err := t.root.Lstat(at); err == nil && snapshot.StampOf(info) != e.seen {
			changed = append(changed, at)
		} else if e.mayBeMapped && age(e.seen) > snapshot.WrittenBack {
			t.notices[at] |= fswatch.Written
		}
	}
	t.poll()
	for _, at := range changed {
		if t.notices[at] == 0 {
			t.mapped[at] = time.Now()
		}
	}
	maps.DeleteFunc(t.mapped, func(_ string, last time.Time) bool { return time.Since(last) > snapshot.WrittenBack })
}

// noteMappings adds the plain files among an app's mappings to the mapped files, and reports whether any is new.
func (t *tracker) noteMappings(mappings []runner.Mapping) (found bool) {
	// A container sees other paths, and some filesystems show another device. A wrong match only costs time.
	mappings = slices.DeleteFunc(mappings, func(m runner.Mapping) bool { return strings.HasSuffix(m.Name, shmSuffix) })
	if len(mappings) == 0 {
		return false
	}
	names := make(map[uint64]string)
	for _, m := range mappings {
		names[m.Inode] = m.Name
	}
	for at, e := range t.entries {
		if names[e.seen.Inode] == path.Base(at) && e.Mode.IsRegular() && t.databases[at] == nil {
			found = found || t.mapped[at].IsZero()
			t.mapped[at] = time.Now()
		}
	}
	return found
}

// findMapped looks for the files that the app has mapped, if that is due, and reports whether it found a new one.
// It comes after a capture, so that a file which the app has just created has an entry.
func (l *loop) findMapped(due bool) (found bool) {
	t, c := l.tracker, &l.session.cover
	asked := c.remap.Swap(false)
	l.watchesMappings = l.watchesMappings || asked
	if l.watchesMappings && l.agents.Mappings != nil && (due || asked || t.hasNewOpenFile) {
		found = t.noteMappings(l.agents.Mappings(l.current().ID))
	}
	t.hasNewOpenFile = false
	l.session.watch.SetBlind(len(t.mapped) > 0 || l.agents.noNotices)
	return found
}
