package bundle

import (
	"archive/tar"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/torpor-host/torpor/internal/core/fault"
)

// pulledFile, at the top of a pulled directory, records what the local files cannot keep: their owners, and any
// modes that would deny the user access. The file is written only if it has something to record.
const pulledFile = ".torpor-pulled.json"

// pulled is the content of [pulledFile].
type pulled struct {
	Owners bool         `json:"owners"`
	Files  []attributes `json:"files"`
}

// readable returns a mode with which a file's owner can read it, or list a directory.
func readable(mode fs.FileMode) fs.FileMode {
	if mode.IsDir() {
		return mode | 0o700
	}
	return mode | 0o400
}

// Extract writes an archive from [Archive] into dir, which must be empty, and writes nothing outside
// dir. The files belong to the caller, and dir keeps its mode. [Repack] is the inverse.
func Extract(r io.Reader, dir string) (Summary, error) {
	u := unpacker{limits: Limits{Bytes: math.MaxInt64, Files: math.MaxInt}}
	var all []attributes
	err := u.run(r, dir, func(entry) { all = append(all, attributesOf(u.stream.latest)) }, func() error {
		if hasPulledFile(all) {
			return fault.Conflict.Errorf("the data has a file of its own named %s: pull it to - instead", pulledFile)
		}
		record := pulled{Owners: hasOwners(u.stream.top)}
		if record.Owners {
			record.Files = append(record.Files, attributesOf(u.stream.top))
		}
		for n, a := range all {
			all[n].Mode = readable(a.Mode)
			if record.Owners || all[n].Mode != a.Mode {
				record.Files = append(record.Files, a)
			}
		}
		return errors.Join(writePulled(u.root, record), applyAll(u.root, all, false))
	})
	return u.tally.summary(), err
}

func hasPulledFile(all []attributes) bool {
	return slices.ContainsFunc(all, func(a attributes) bool { return string(a.Path) == pulledFile })
}

func writePulled(root *os.Root, record pulled) error {
	if len(record.Files) == 0 {
		return nil
	}
	f, err := root.OpenFile(pulledFile, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(f).Encode(record), f.Close())
}

// Repack writes a directory as a data archive, with the owners and modes that [Extract] recorded there. A
// new file gets its directory's owner. Only the Skip and Progress fields of opts are used.
func Repack(w io.Writer, dir string, opts PackOptions) error {
	var record pulled
	text, err := os.ReadFile(filepath.Join(dir, pulledFile))
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid.Errorf("read the owners and modes in %s: %w; pull the data again, or delete that file to do without them", filepath.Join(dir, pulledFile), err)
	}
	recorded := make(map[string]attributes, len(record.Files))
	for _, a := range record.Files {
		recorded[string(a.Path)] = a
	}
	var skipped []fs.FileInfo
	for _, each := range opts.Skip {
		if info, err := os.Stat(each); err == nil {
			skipped = append(skipped, info)
		}
	}
	a := archiver{owners: record.Owners, progress: opts.Progress, adjust: func(h *tar.Header, info fs.FileInfo) bool {
		for _, each := range skipped {
			if os.SameFile(each, info) && h.Name != "./" {
				return false
			}
		}
		restoreRecorded(h, recorded)
		return h.Name != pulledFile
	}}
	if err := a.write(w, dir); err != nil {
		return fmt.Errorf("read %s: %w", dir, err)
	}
	return nil
}

func restoreRecorded(h *tar.Header, recorded map[string]attributes) {
	now := attributesOf(h)
	at := string(now.Path)
	was, known := recorded[at]
	if !known {
		was = attributes{Mode: now.Mode, Owner: recorded[path.Dir(at)].Owner}
		recorded[at] = was
	}
	h.Uid, h.Gid = was.Owner.UID, was.Owner.GID
	if at != "." && readable(was.Mode) != now.Mode { // The user has changed the mode since.
		return
	}
	h.Mode = int64(was.Mode.Perm())
	if was.Mode&fs.ModeSetgid != 0 {
		h.Mode |= 0o2000
	}
	if was.Mode&fs.ModeSticky != 0 {
		h.Mode |= 0o1000
	}
}
