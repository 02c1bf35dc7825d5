package statedir

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/store/keys"
)

const (
	recoveryFile = "recovery.json"
	drillDir     = "drill"
)

// Recovery is what a node knows about the copy of its state in a bucket. It is
// zero until the node has had such a copy.
type Recovery struct {
	// Key seals that copy. Exported says that a user has been given the key.
	Key      keys.RecoveryKey `json:"key,omitzero"`
	Exported bool             `json:"exported,omitzero"`
	// Former, unless zero, is an earlier Key whose copy has yet to be deleted.
	Former keys.RecoveryKey `json:"former,omitzero"`
	// Releases is the key that seals the node's releases. It is part of the copy, and never changes.
	Releases keys.RecoveryKey `json:"releases,omitzero"`
	// Until is an upper bound on the times of this disk's uploads. A copy with a
	// later time was made from a later state of the disk.
	Until time.Time `json:"until,omitzero"`
	// Behind, unless empty, names a bucket that was found to have a later state of this node than the disk has.
	Behind string `json:"behind,omitzero"`

	// Bucket, unless empty, is the bucket that the node was restored from. It
	// applies when no --bucket is given.
	Bucket string `json:"bucket,omitzero"`
	// Drill says that the node may only read that bucket.
	Drill bool `json:"drill,omitzero"`
}

// Drill returns the directory in which a drill keeps what it would have written to the bucket.
func (d Dir) Drill() string { return d.join(privateDir, drillDir) }

func (s *State) loadRecovery() error {
	err := s.read(recoveryFile, func(data []byte) error { return json.Unmarshal(data, &s.recovery) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// Recovery returns the present record.
func (s *State) Recovery() Recovery {
	s.recoveryMu.Lock()
	defer s.recoveryMu.Unlock()
	return s.recovery
}

// SetRecovery replaces the record, durably. Calls must not overlap.
func (s *State) SetRecovery(r Recovery) error {
	if r == s.Recovery() {
		return nil
	}
	if err := s.saver(recoveryFile)(r.encode()); err != nil {
		return err
	}
	s.recoveryMu.Lock()
	defer s.recoveryMu.Unlock()
	s.recovery = r
	return nil
}

func (r Recovery) encode() []byte {
	text, _ := json.Marshal(r) // It cannot fail.
	return text
}

// KeyFiles is the content of the files that hold a node's keys.
type KeyFiles struct {
	Keys    string `json:"keys"`
	Trusted string `json:"trusted"`
	Root    string `json:"root,omitzero"` // empty if the node has lost it
}

// KeyFiles reads the present content of the key files.
func (s *State) KeyFiles() (KeyFiles, error) {
	s.keysMu.Lock()
	defer s.keysMu.Unlock()
	own, ownErr := os.ReadFile(s.join(privateDir, keysFile))
	trusted, trustedErr := os.ReadFile(s.join(privateDir, trustedFile))
	root, rootErr := os.ReadFile(s.join(privateDir, rootFile))
	if errors.Is(rootErr, fs.ErrNotExist) {
		rootErr = nil
	}
	return KeyFiles{Keys: string(own), Trusted: string(trusted), Root: string(root)}, errors.Join(ownErr, trustedErr, rootErr)
}

// Draft is a private directory that is being filled. Its databases exist, and are empty.
type Draft struct {
	Node name.ID
	dir  string
}

// Catalog returns the path of the catalog's database.
func (d Draft) Catalog() string { return filepath.Join(d.dir, catalogFile) }

// Journal returns the path of the journal's database.
func (d Draft) Journal() string { return filepath.Join(d.dir, journalFile) }

// Drill returns the directory that becomes [Dir.Drill].
func (d Draft) Drill() string { return filepath.Join(d.dir, drillDir) }

// WriteKeys gives the draft its keys.
func (d Draft) WriteKeys(files KeyFiles, r Recovery) error {
	return errors.Join(files.writeTo(d.dir), writeDurably(filepath.Join(d.dir, recoveryFile), r.encode()))
}

func (f KeyFiles) writeTo(dir string) error {
	write := func(file, content string) error { return writeDurably(filepath.Join(dir, file), []byte(content)) }
	err := errors.Join(write(keysFile, f.Keys), write(trustedFile, f.Trusted))
	if err == nil && f.Root != "" {
		err = write(rootFile, f.Root)
	}
	return err
}

// Rebuild creates a state in a directory that has no private part, as [Restore] does, from what fill
// puts in the draft. The node gets a new id, so it shares no cgroup or container with the node that
// it replaces. After an error the directory still has no private part.
func Rebuild(ctx context.Context, dir Dir, overData bool, fill func(Draft) error) (err error) {
	s, err := lock(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := s.checkRestorable(overData); err != nil {
		return err
	}
	id := name.NewID()
	return s.makePrivate(ctx, id, func(draft string) error { return fill(Draft{Node: id, dir: draft}) })
}
