package statedir

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/store/keys"
	"github.com/torpor-host/torpor/internal/sys/fstree"
)

// RotateKeys replaces a standalone node's root key and the key that seals secrets, and calls rewrite to sign and
// seal everything again. Only then does it delete the old sealing key and, if distrust is set, stop trusting the old
// root key. After a failure or a crash at any step, everything that is stored can still be read.
func (s *State) RotateKeys(distrust bool, rewrite func() error) error {
	if s.KeysRotated != nil {
		defer s.KeysRotated()
	}
	saveKeys, saveTrusted := s.saver(keysFile), s.saver(trustedFile)
	steps := []func() error{
		func() error { return s.Root.Rotate(saveTrusted, s.saver(rootFile)) },
		func() error { return s.Keys.RotateSealing(saveKeys) },
		rewrite,
		func() error { return s.Keys.DropRetired(saveKeys) },
	}
	if distrust {
		steps = append(steps, func() error { return s.Root.DistrustRetired(saveTrusted) })
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return fmt.Errorf("rotate the keys: %w; nothing is lost, so try again", err)
		}
	}
	return nil
}

// ErrKeysNotSaved means that new keys are in use, but the files still have old ones.
var ErrKeysNotSaved = errors.New("the key files could not be replaced")

// AdoptKeys uses the keys in a [keys.Handover] from the node's copy of its cluster's catalog, and then saves
// them. The copy keeps the handover, so after an error or a crash the next start adopts them again.
func (s *State) AdoptKeys(handover []byte) error {
	if handover == nil {
		return nil
	}
	h, err := keys.ParseHandover(handover)
	if err != nil {
		return err
	}
	s.keysMu.Lock()
	defer s.keysMu.Unlock()
	files, err := h.Adopt(s.Root, s.Keys, s.PeerKey)
	if err != nil || s.lock == nil {
		return err
	}
	if err := s.Reserve().Retry(func() error { return s.saveKeys(files) }); err != nil {
		return fmt.Errorf("%w: %w", ErrKeysNotSaved, err)
	}
	return nil
}

// saveKeys replaces the key files. A node starts only if its private root key is among its
// trusted ones, so the old and the new are both trusted while that key is replaced.
func (s *State) saveKeys(files keys.Files) error {
	trusted, err := os.ReadFile(s.join(privateDir, trustedFile))
	if err != nil {
		return err
	}
	if !bytes.Contains(trusted, files.Trusted) {
		trusted = slices.Concat(trusted, []byte("\n"), files.Trusted)
	}
	for _, next := range []struct {
		file    string
		content []byte
	}{{trustedFile, trusted}, {rootFile, files.Root}, {keysFile, files.Keys}, {trustedFile, files.Trusted}} {
		if present, _ := os.ReadFile(s.join(privateDir, next.file)); next.content == nil || bytes.Equal(present, next.content) {
			continue
		}
		if err := s.saver(next.file)(next.content); err != nil {
			return err
		}
	}
	return nil
}

// RotateInstanceTokens replaces the key from which every instance's token and the handshake key are
// derived. Apps keep those values for as long as they run, so no app may be running.
func RotateInstanceTokens(dir Dir) (err error) {
	if _, err := os.Stat(dir.join(privateDir)); err != nil {
		return fmt.Errorf("there is no node's state in %s: %w", dir, err)
	}
	s, err := lock(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	if err := errors.Join(s.checkOwner(), s.load(), s.checkNoLaunches()); err != nil {
		return err
	}
	if s.Cluster != 0 {
		return fault.Conflict.Errorf("this node is in a cluster, whose nodes must all have the same key for instances' tokens, so it cannot be replaced")
	}
	return s.Keys.RotateTokens(s.saver(keysFile))
}

// saver returns a function that replaces a private file, whole or not at all.
func (s *State) saver(file string) func([]byte) error {
	return func(content []byte) error {
		path := s.join(privateDir, file)
		if err := errors.Join(os.RemoveAll(path+draftSuffix), writeDurably(path+draftSuffix, content)); err != nil {
			return err
		}
		return errors.Join(os.Rename(path+draftSuffix, path), fstree.SyncDir(s.join(privateDir)))
	}
}
