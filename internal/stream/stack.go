package stream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/superfly/ltx"
)

// stack is an agent's copy of the segments that make a database's last state. Merging
// them here keeps a restore short with no read of the bucket, and no lock on the database.
type stack struct {
	dir     string
	files   int     // how many it has named
	cuts    int     // how many it has sent
	sent    []layer // the first has every page
	pending []layer
}

type layer struct {
	file  string
	size  int64
	level int
}

func (s *stack) newName() string {
	s.files++
	return filepath.Join(s.dir, strconv.Itoa(s.files))
}

// take adds a file of changes, which stays the caller's.
func (s *stack) take(file string) error {
	info, err := os.Stat(file)
	if err != nil {
		return err
	}
	l := layer{file: s.newName(), size: info.Size()}
	if err = os.Link(file, l.file); err == nil {
		s.pending = append(s.pending, l)
	}
	return err
}

// tidy bounds what piles up while nothing is sent.
func (s *stack) tidy(ctx context.Context) error {
	if len(s.pending) < fan {
		return nil
	}
	merged, err := s.merge(ctx, s.pending)
	if err == nil {
		s.pending = []layer{merged}
	}
	return err
}

// cut makes a segment of what is pending, if anything, which the caller must send.
func (s *stack) cut(ctx context.Context) (_ change, file string, _ error) {
	if len(s.pending) == 0 {
		return change{}, "", nil
	}
	level := 0
	for n := s.cuts + 1; n%fan == 0 && level < topLevel; n /= fan {
		level++
	}
	depth := s.depthFor(level)
	merged, err := s.merge(ctx, slices.Concat(s.sent[depth:], s.pending))
	if err != nil {
		return change{}, "", err
	}
	merged.level = level
	s.sent, s.pending, s.cuts = append(s.sent[:depth], merged), nil, s.cuts+1
	return change{Depth: depth, Level: level, Size: merged.size}, merged.file, nil
}

// depthFor returns how many layers stay below a new one. That takes in those of lower
// levels, and the first too once the others outweigh it.
func (s *stack) depthFor(level int) int {
	depth, weight := len(s.sent), int64(0)
	if level == 0 {
		return depth
	}
	for _, l := range s.sent[1:] {
		weight += l.size
	}
	if level == topLevel || weight > s.sent[0].size {
		return 0
	}
	for depth > 1 && s.sent[depth-1].level < level {
		depth--
	}
	return depth
}

// merge replaces layers with one. After an error they are as they were.
func (s *stack) merge(ctx context.Context, layers []layer) (layer, error) {
	if len(layers) == 1 {
		return layers[0], nil
	}
	f, err := os.Create(s.newName())
	if err != nil {
		return layer{}, err
	}
	err = compact(ctx, f, layers)
	size, errSize := f.Seek(0, io.SeekCurrent)
	if err = errors.Join(err, errSize, f.Close()); err != nil {
		return layer{}, errors.Join(err, os.Remove(f.Name()))
	}
	for _, l := range layers {
		_ = os.Remove(l.file) // It goes with the directory.
	}
	return layer{file: f.Name(), size: size}, nil
}

func compact(ctx context.Context, to io.Writer, layers []layer) error {
	var inputs []io.Reader
	for _, l := range layers {
		f, err := os.Open(l.file)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		inputs = append(inputs, bufio.NewReader(f))
	}
	w := bufio.NewWriter(to)
	c, err := ltx.NewCompactor(w, inputs)
	if err != nil {
		return err
	}
	c.HeaderFlags = ltx.HeaderFlagNoChecksum // Litestream's files have none of the whole database.
	return errors.Join(c.Compact(ctx), w.Flush())
}
