package stream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/bucket"
	"github.com/torpor-host/torpor/internal/runner"
	"github.com/torpor-host/torpor/internal/wait"
)

const (
	// partSize is the most of a segment that the node holds at once.
	partSize     = 4 << 20
	maxSegment   = 256 << 30
	maxHistories = 1000
	maxChain     = 1 + fan*topLevel
	transfers    = 8 // at once
)

var errFull = errors.New("the stream has as much history as one can hold")

// store is a session's prefix. It waits out the bucket's failures, and believes nothing that an agent says.
type store struct {
	Place
	shared  map[string]bool
	pause   time.Duration // between tries
	session *Session

	index   index
	version bucket.Version // empty while there is no index
	changed bool
}

func hashOf(part []byte) string {
	sum := sha256.Sum256(part)
	return hex.EncodeToString(sum[:16])
}

func partKey(hash string) string { return "parts/" + hash }

// add stores a change's content. It counts from the next commit.
func (s *store) add(ctx context.Context, db database, owner *runner.User, c change, at time.Time, content io.Reader) (err error) {
	if s.version == "" { // Parts without an index then always mean damage.
		s.session.note(func(status *Status) { status.Wrote = true })
		if err := s.writeIndex(ctx); err != nil {
			return err
		}
	}
	n := slices.IndexFunc(s.index.Histories, func(h *history) bool { return string(h.Path) == db.path })
	if n < 0 {
		if n = len(s.index.Histories); n == maxHistories {
			return errFull
		}
		s.index.Histories = append(s.index.Histories, &history{Path: []byte(db.path)})
	}
	h, added := s.index.Histories[n], segment{Level: c.Level}
	chain := h.chain(time.Time{})
	if c.Depth < 0 || c.Depth > min(len(chain), maxChain) || c.Level < 0 || c.Level > topLevel || c.Size <= 0 || c.Size > maxSegment {
		return fmt.Errorf("the agent sent the impossible change %+v", c)
	} else if c.Depth > 0 {
		added.Parent = chain[c.Depth-1].Seq
	}
	// Only a first state can be an image: it is always kept, so its chunks never become litter.
	if added.Image = len(h.Segments) == 0 && len(s.shared) > 0; added.Image {
		segment := &io.LimitedReader{R: content, N: c.Size}
		list, err := s.putImage(ctx, segment)
		if err != nil {
			return err
		} else if segment.N > 0 {
			return errors.New("the agent has ended")
		}
		content, c.Size = list, list.Size()
	}
	if added.Parts, err = s.putParts(ctx, content, c.Size); err != nil {
		return err
	}
	h.append(added, at)
	h.Mode, h.Owner, s.changed = db.mode, owner, true
	return nil
}

func (s *store) putParts(ctx context.Context, content io.Reader, size int64) (hashes []string, _ error) {
	for left := size; left > 0; left -= partSize {
		part := make([]byte, min(left, partSize))
		if _, err := io.ReadFull(content, part); err != nil {
			return nil, fmt.Errorf("the agent has ended: %w", err)
		}
		hash := hashOf(part)
		if _, err := s.put(ctx, s.Prefix+partKey(hash), part, bucket.Condition{}); err != nil {
			return nil, err
		}
		hashes = append(hashes, hash)
	}
	return hashes, nil
}

// keepOnly notes that all other databases have been deleted.
func (s *store) keepOnly(paths []string, at time.Time) {
	for _, h := range s.index.Histories {
		if len(h.Segments[len(h.Segments)-1].Parts) > 0 && !slices.Contains(paths, string(h.Path)) {
			h.append(segment{}, at)
			s.changed = true
		}
	}
}

// commit writes the index if it has changed, and then deletes what that no longer names.
func (s *store) commit(ctx context.Context) error {
	if !s.changed {
		return nil
	}
	litter := make(map[string]bool)
	for _, h := range s.index.Histories {
		for _, hash := range h.thin() {
			litter[hash] = true
		}
	}
	for _, h := range s.index.Histories {
		for _, kept := range h.Segments {
			for _, hash := range kept.Parts {
				delete(litter, hash)
			}
		}
	}
	if err := s.writeIndex(ctx); err != nil {
		return err
	}
	s.changed = false
	deleting, ctx := errgroup.WithContext(ctx)
	deleting.SetLimit(transfers)
	for hash := range litter {
		deleting.Go(func() error { return s.Bucket.Delete(ctx, s.Prefix+partKey(hash)) })
	}
	_ = deleting.Wait() // What stays goes with the whole stream.
	return nil
}

// writeIndex writes on condition, so that a try which lands late cannot undo a later one.
func (s *store) writeIndex(ctx context.Context) error {
	packed, err := s.index.encode()
	if err != nil {
		return err
	}
	version, err := s.put(ctx, s.Prefix+indexKey, packed, bucket.Unchanged(s.version))
	if errors.Is(err, bucket.ErrChanged) { // By an earlier try, if it holds the same.
		if there, v, _ := bucket.Read(ctx, s.Bucket, s.Prefix+indexKey, maxIndex); bytes.Equal(there, packed) {
			version, err = v, nil
		}
	}
	s.version = version
	return err
}

// put tries until it succeeds, the condition fails or the session is to end.
func (s *store) put(ctx context.Context, key string, content []byte, only bucket.Condition) (bucket.Version, error) {
	for {
		version, err := s.Bucket.Put(ctx, key, bytes.NewReader(content), int64(len(content)), only)
		if err == nil {
			return version, nil
		} else if err = fmt.Errorf("write to %s: %w", s.Bucket, err); errors.Is(err, bucket.ErrChanged) {
			return "", err
		}
		s.session.fail(err)
		if wait.For(s.session.finishing, s.pause) != nil {
			return "", err
		}
	}
}
