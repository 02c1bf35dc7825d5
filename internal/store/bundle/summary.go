// Package bundle packs and unpacks directories as gzipped tar streams, and
// treats every stream that it reads as untrusted.
//
// A bundle is an app's directory. It contains directories, regular files, and symbolic links that stay inside
// it. Of their metadata it keeps only the executable bit and the modification time. Read [Pack] and [Unpack]
// first.
//
// Instances' data travels as a data archive instead, which keeps modes and owners; see data.go.
// unpublished.go decides which of a release's static files must not be served.
package bundle

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"time"
)

// Summary describes a bundle's contents.
type Summary struct {
	// Digest covers each entry's path, type, executable bit, link target and
	// content. It does not depend on times, owners or the order of entries.
	Digest string `json:"digest"`
	// Files counts entries, directories and links included.
	Files int `json:"files"`
	// Bytes is the total size of the regular files.
	Bytes int64 `json:"bytes"`
}

// kind is an entry's type. Its values are part of the digest.
type kind byte

const (
	directory  kind = 'd'
	plainFile  kind = 'f'
	executable kind = 'x'
	link       kind = 'l'
)

func fileKind(mode fs.FileMode) kind {
	if mode&0o111 != 0 {
		return executable
	}
	return plainFile
}

func (k kind) perm() fs.FileMode {
	if k == plainFile {
		return 0o644
	}
	return 0o755
}

// entry is everything that a bundle says about one path, except a file's content.
type entry struct {
	path     string // Clean, relative and with slashes.
	kind     kind
	size     int64     // Of a regular file.
	target   string    // Of a link.
	modified time.Time // Zero if unknown.
}

var errShort = errors.New("content is shorter than its stated size")

// tally builds a Summary. The zero value describes an empty bundle.
type tally struct {
	hashes [][sha256.Size]byte
	bytes  int64
	buf    []byte
}

// add counts a directory or a link.
func (t *tally) add(e entry) {
	t.hashes = append(t.hashes, sha256.Sum256([]byte(preamble(e)+e.target)))
}

// addFile counts a regular file while it copies the content from src to dst.
// It returns errShort if src ends early.
func (t *tally) addFile(e entry, dst io.Writer, src io.Reader) error {
	if t.buf == nil {
		t.buf = make([]byte, 128<<10)
	}
	hash := sha256.New()
	hash.Write([]byte(preamble(e)))
	n, err := io.CopyBuffer(io.MultiWriter(dst, hash), io.LimitReader(src, e.size), t.buf)
	if err != nil {
		return err
	}
	if n < e.size {
		return errShort
	}
	t.hashes = append(t.hashes, [sha256.Size]byte(hash.Sum(nil)))
	t.bytes += n
	return nil
}

// preamble is what an entry's hash covers before its target or content.
func preamble(e entry) string { return string(e.kind) + e.path + "\x00" }

func (t *tally) summary() Summary {
	slices.SortFunc(t.hashes, func(a, b [sha256.Size]byte) int { return bytes.Compare(a[:], b[:]) })
	digest := sha256.New()
	for _, hash := range t.hashes {
		digest.Write(hash[:])
	}
	return Summary{Digest: fmt.Sprintf("sha256:%x", digest.Sum(nil)), Files: len(t.hashes), Bytes: t.bytes}
}
