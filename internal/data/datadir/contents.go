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

func (s *Service) recordedContents(id name.ID) journal.Contents {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.contents[id]
}

// HasData reports whether an instance has been seen to have files, or is parked and so may have
// files in the bucket, as after arriving from another node. It does not block.
func (s *Service) HasData(id name.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	rec := s.records[id]
	return s.contents[id] != journal.NoFiles || rec != nil && rec.Parked
}

// hasLostFiles reports whether an instance's directory lacks all the files that it was last seen with.
func (s *Service) hasLostFiles(i *catalog.Instance) bool {
	recorded := s.recordedContents(i.ID)
	return recorded != journal.NoFiles && contentsOf(s.dir(i)) < recorded
}

func (s *Service) errLostFiles(r catalog.Resolved) error {
	return fault.Conflict.Errorf("%s had data, and %s is now missing or empty: put the files back, or bring others with "+
		"`torpor data restore %[1]s SNAPSHOT` or `torpor data push %[1]s DIR`; `torpor data reset %[1]s` starts it afresh", r.Name, s.dir(r.Instance))
}

// recordContents notes what a directory contains. The journal is written a
// moment later. The caller holds Records.mu.
func (s *Service) recordContents(id name.ID, now journal.Contents) {
	if s.contents[id] == now {
		return
	}
	s.contents[id] = now
	if now == journal.NoFiles {
		delete(s.contents, id)
	}
	if err := s.cfg.Journal.Append(journal.Entry{Contents: &journal.ContentsChange{Instance: id, Contents: now}}); err != nil {
		s.cfg.Log.Warn("whether an instance has data was not recorded", "id", id, "error", err)
	}
}

func (s *Service) setContents(id name.ID, now journal.Contents) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recordContents(id, now)
}

// LookForData checks an instance's directory, and records that it has files if
// so. It never records their absence.
func (s *Service) LookForData(i *catalog.Instance) {
	if s.recordedContents(i.ID) == journal.DataFiles {
		return
	}
	now := contentsOf(s.dir(i))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recordContents(i.ID, max(now, s.contents[i.ID]))
}

// LookForNewData calls [Records.LookForData] for every running instance that is not yet
// known to have data files, and reports whether there was any such instance.
func (s *Service) LookForNewData() (found bool) {
	var running []*catalog.Instance
	s.mu.Lock()
	for id, h := range s.handles {
		if h.users > 0 && s.contents[id] != journal.DataFiles {
			running = append(running, h.r.Instance)
		}
	}
	s.mu.Unlock()
	for _, i := range running {
		s.LookForData(i)
	}
	return len(running) > 0
}

// watchContents checks every instance once, since any instance may have written files
// while no node ran. It then checks the running instances until ctx ends.
func (s *Service) watchContents(ctx context.Context) {
	for _, app := range s.cfg.Catalog.Apps() {
		for _, i := range s.cfg.Catalog.Instances(app) {
			if ctx.Err() == nil {
				s.LookForData(i)
			}
		}
	}
	for wait.For(ctx, contentsPoll) == nil {
		if s.LookForNewData() {
			continue
		}
		select {
		case <-ctx.Done():
		case <-s.launched:
		}
	}
}

// noteWhatWasLeft records what a launch has left in the directory. An app may delete its own files, so
// an empty directory is accepted, unless what the node created in it is gone too.
func (s *Service) noteWhatWasLeft(r catalog.Resolved) {
	if s.cfg.Workspace.IsIntact(r) {
		s.setContents(r.ID, contentsOf(s.dir(r.Instance)))
	} else {
		s.LookForData(r.Instance)
	}
}
