package datadir

import (
	"context"
	"time"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/runtime/workspace"
	"github.com/torpor-host/torpor/internal/store/catalog"
	"github.com/torpor-host/torpor/internal/store/journal"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// The journal records whether each data directory has files. A directory that has been deleted or
// emptied can then be told from the directory of an app that writes no files.

// contentsPoll is how often the directory of a running instance is checked, until it has a file.
const contentsPoll = 2 * time.Second

func contentsOf(dir string) journal.Contents {
	switch data, home := workspace.HasFiles(dir); {
	case data:
		return journal.DataFiles
	case home:
		return journal.HomeFiles
	}
	return journal.NoFiles
}

func (rs *Records) recordedContents(id name.ID) journal.Contents {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return rs.contents[id]
}

// HasData reports whether an instance has been seen to have files, or is parked and so may have
// files in the bucket, as after arriving from another node. It does not block.
func (rs *Records) HasData(id name.ID) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rec := rs.byID[id]
	return rs.contents[id] != journal.NoFiles || rec != nil && rec.Parked
}

// FindData is like [Records.HasData], but first checks the directory if the instance is running.
func (rs *Records) FindData(id name.ID) bool {
	var running *catalog.Instance
	rs.mu.Lock()
	if h := rs.handles[id]; h != nil && h.isInUse() {
		running = h.r.Instance
	}
	rs.mu.Unlock()
	if running != nil {
		rs.LookForData(running)
	}
	return rs.HasData(id)
}

// hasLostFiles reports whether an instance's directory lacks all the files that it was last seen with.
func (rs *Records) hasLostFiles(i *catalog.Instance) bool {
	recorded := rs.recordedContents(i.ID)
	return recorded != journal.NoFiles && contentsOf(rs.dir(i)) < recorded
}

func (rs *Records) errLostFiles(r catalog.Resolved) error {
	return fault.Conflict.Errorf("%s had data, and %s is now missing or empty: put the files back, or bring others with "+
		"`torpor data restore %[1]s SNAPSHOT` or `torpor data push %[1]s DIR`; `torpor data reset %[1]s` starts it afresh", r.Name, rs.dir(r.Instance))
}

// recordContents notes what a directory contains. The journal is written a
// moment later. The caller holds Records.mu.
func (rs *Records) recordContents(id name.ID, now journal.Contents) {
	if rs.contents[id] == now {
		return
	}
	rs.contents[id] = now
	if now == journal.NoFiles {
		delete(rs.contents, id)
	}
	if err := rs.journal.Append(journal.Entry{Contents: &journal.ContentsChange{Instance: id, Contents: now}}); err != nil {
		rs.log.Warn("the journal could not record whether an instance has data", "id", id, "error", err)
	}
}

func (rs *Records) setContents(id name.ID, now journal.Contents) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.recordContents(id, now)
}

// LookForData checks an instance's directory, and records that it has files if
// so. It never records their absence.
func (rs *Records) LookForData(i *catalog.Instance) {
	if rs.recordedContents(i.ID) == journal.DataFiles {
		return
	}
	now := contentsOf(rs.dir(i))
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.recordContents(i.ID, max(now, rs.contents[i.ID]))
}

// LookForNewData calls [Records.LookForData] for every running instance that is not yet
// known to have data files, and reports whether there was any such instance.
func (rs *Records) LookForNewData() (found bool) {
	var running []*catalog.Instance
	rs.mu.Lock()
	for id, h := range rs.handles {
		if h.isInUse() && rs.contents[id] != journal.DataFiles {
			running = append(running, h.r.Instance)
		}
	}
	rs.mu.Unlock()
	for _, i := range running {
		rs.LookForData(i)
	}
	return len(running) > 0
}

// watchContents checks every instance once, since any instance may have written files
// while no node ran. It then checks the running instances until ctx ends.
func (rs *Records) watchContents(ctx context.Context) {
	for _, app := range rs.catalog.Apps() {
		for _, i := range rs.catalog.Instances(app) {
			if ctx.Err() == nil {
				rs.LookForData(i)
			}
		}
	}
	for wait.For(ctx, contentsPoll) == nil {
		if rs.LookForNewData() {
			continue
		}
		select {
		case <-ctx.Done():
		case <-rs.launched:
		}
	}
}

// noteWhatWasLeft records what a launch has left in the directory. An app may delete its own files, so
// an empty directory is accepted, unless what the node created in it is gone too.
func (rs *Records) noteWhatWasLeft(r catalog.Resolved) {
	if rs.workspace.IsIntact(r) {
		rs.setContents(r.ID, contentsOf(rs.dir(r.Instance)))
	} else {
		rs.LookForData(r.Instance)
	}
}
