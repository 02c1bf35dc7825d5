package statedir

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/torpor-host/torpor/internal/sys/fstree"
)

const (
	// handoffFile holds the in-memory state of a node that exited for a restart. Backups do not include it.
	handoffFile = "handoff.json"
	maxHandoff  = 64 << 20
)

// handoff is the content of handoffFile.
type handoff struct {
	// Journal identifies the journal as the node left it. Content is valid only for that exact journal: not
	// for a copy, and not after a version of torpor that does not know this file has run.
	Journal string          `json:"journal"`
	Content json.RawMessage `json:"content"`
	Sum     string          `json:"sum"` // of Content
}

// SaveHandoff stores content, which is JSON, for the next node process. The journal must have been closed.
func (s *State) SaveHandoff(content []byte) error {
	file, err := json.Marshal(handoff{Journal: s.journalStamp(), Content: content, Sum: checksum(content)})
	if err == nil {
		err = s.Reserve().Retry(func() error { return s.saver(handoffFile)(file) })
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", s.join(privateDir, handoffFile), err)
	}
	return nil
}

// TakeHandoff returns what SaveHandoff stored, or nil if that is missing, damaged or out of
// date. It removes the file durably before it returns, because the content is no longer
// true once a node has acted. Call it before opening the journal.
func (s *State) TakeHandoff() ([]byte, error) {
	path := s.join(privateDir, handoffFile)
	saved, readErr := readHandoff(path)
	if errors.Is(readErr, fs.ErrNotExist) {
		return nil, nil
	}
	if err := errors.Join(os.RemoveAll(path), fstree.SyncDir(s.join(privateDir))); err != nil {
		return nil, fmt.Errorf("remove %s: %w", path, err)
	}
	if isSound := readErr == nil && saved.Sum == checksum(saved.Content); isSound && saved.Journal == s.journalStamp() {
		return saved.Content, nil
	}
	return nil, nil
}

func readHandoff(path string) (saved handoff, err error) {
	file, err := os.Open(path)
	if err != nil {
		return saved, err
	}
	defer func() { _ = file.Close() }()
	err = json.NewDecoder(io.LimitReader(file, maxHandoff)).Decode(&saved)
	return saved, err
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// journalStamp returns a text that changes when the journal is written to or replaced.
func (s *State) journalStamp() (stamp string) {
	for _, path := range []string{s.Journal(), s.Journal() + "-wal"} {
		if info, err := os.Stat(path); err == nil && info.Size() > 0 {
			stamp += fmt.Sprintf("%d %d %d;", info.Sys().(*syscall.Stat_t).Ino, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp
}
