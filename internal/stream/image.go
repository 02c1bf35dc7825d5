package stream

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/superfly/ltx"
	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/backup"
	"github.com/torpor-host/torpor/internal/bucket"
)

// maxImageParts is enough to list the chunks of the largest segment.
const maxImageParts = 8

// image is a database's first state, cut into chunks as a copy cuts its file. So
// a wake sends only the chunks that have changed since the instance fell asleep.
type image struct {
	Chunks []chunk `json:"chunks"`
}

type chunk struct {
	Hash   string `json:"hash"`
	Shared bool   `json:"shared,omitzero"` // it is the copies', and not the stream's own
}

func (p Place) keyOf(c chunk) string {
	if c.Shared {
		return p.ChunkPrefix + c.Hash
	}
	return p.Prefix + "chunks/" + c.Hash
}

// putImage stores the chunks of a segment that has every page, and returns their list.
func (s *store) putImage(ctx context.Context, segment io.Reader) (*bytes.Reader, error) {
	var img image
	sent := make(map[string]bool)
	uploads, sending := errgroup.WithContext(ctx)
	uploads.SetLimit(transfers)
	err := eachChunk(segment, func(content []byte) error {
		c := chunk{Hash: backup.HashOf(content)}
		if c.Shared = s.shared[c.Hash]; !c.Shared && !sent[c.Hash] {
			sent[c.Hash] = true
			uploads.Go(func() error {
				_, err := s.put(sending, s.keyOf(c), backup.Pack(content), bucket.Condition{})
				return err
			})
		}
		img.Chunks = append(img.Chunks, c)
		return context.Cause(sending)
	})
	if err = cmp.Or(uploads.Wait(), err); err != nil {
		return nil, err
	}
	list, err := json.Marshal(img)
	return bytes.NewReader(list), err
}

// eachChunk reads a segment to its end, and gives use the file that it makes, in chunks to keep.
func eachChunk(segment io.Reader, use func([]byte) error) error {
	dec := ltx.NewDecoder(segment)
	pageSize, size, err := decodeSizes(dec)
	if err != nil {
		return fmt.Errorf("read from the agent: %w", err)
	}
	page, pageAt := make([]byte, pageSize), int64(-1)
	for start := int64(0); start < size; start += backup.ChunkSize {
		content := make([]byte, min(backup.ChunkSize, size-start))
		for pageAt < start+int64(len(content)) {
			if pageAt >= start {
				copy(content[pageAt-start:], page)
			}
			var header ltx.PageHeader
			if err := dec.DecodePage(&header, page); errors.Is(err, io.EOF) {
				pageAt = size
			} else if err != nil {
				return fmt.Errorf("read from the agent: %w", err)
			} else {
				pageAt = (int64(header.Pgno) - 1) * pageSize
			}
		}
		if err := use(content); err != nil {
			return err
		}
	}
	_, err = io.Copy(io.Discard, segment)
	return err
}

// decodeSizes reads a segment's header, and returns the sizes of a page and of the database.
func decodeSizes(dec *ltx.Decoder) (page, database int64, _ error) {
	if err := dec.DecodeHeader(); err != nil {
		return 0, 0, err
	}
	page = int64(dec.Header().PageSize)
	if database = page * int64(dec.Header().Commit); database > maxSegment {
		return 0, 0, errors.New("it is far too large")
	}
	return page, database, nil
}

// applyImage writes a database's first state into an empty file.
func (r restoration) applyImage(ctx context.Context, s segment, db *os.File) error {
	list := &parts{restoration: r, ctx: ctx, left: s.Parts[:min(len(s.Parts), maxImageParts)]}
	var img image
	if err := json.NewDecoder(list).Decode(&img); err != nil {
		return list.explain(err)
	}
	downloads, ctx := errgroup.WithContext(ctx)
	downloads.SetLimit(transfers)
	for n, c := range img.Chunks {
		downloads.Go(func() error {
			packed, err := r.read(ctx, r.keyOf(c), 2*backup.ChunkSize)
			if err != nil {
				return err
			}
			content, err := backup.Unpack(packed, c.Hash)
			if err != nil {
				return r.damaged(r.keyOf(c), err)
			}
			_, err = db.WriteAt(content, int64(n)*backup.ChunkSize)
			return err
		})
	}
	return downloads.Wait()
}
