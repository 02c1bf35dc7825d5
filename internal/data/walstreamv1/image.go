package walstreamv1

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/superfly/ltx"
	"golang.org/x/sync/errgroup"

	"github.com/torpor-host/torpor/internal/data/snapshot"
)

// maxImageParts is enough to list the chunks of the largest segment.
const maxImageParts = 8

// image is a database's first state, cut into chunks as a copy cuts its file.
type image struct {
	Chunks []chunk `json:"chunks"`
}

type chunk struct {
	Hash   string `json:"hash"`
	Shared bool   `json:"shared,omitzero"` // stored with the instance's copies, not under the stream's prefix
}

func (p Place) keyOf(c chunk) string {
	if c.Shared {
		return p.ChunkPrefix + c.Hash
	}
	return p.Prefix + "chunks/" + c.Hash
}

// decodeSizes reads a segment's header, and returns the sizes of a page and of the database.
func decodeSizes(dec *ltx.Decoder) (page, database int64, _ error) {
	if err := dec.DecodeHeader(); err != nil {
		return 0, 0, err
	}
	page = int64(dec.Header().PageSize)
	database = page * int64(dec.Header().Commit)
	if database > maxSegment {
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
			packed, err := r.read(ctx, r.keyOf(c), 2*snapshot.ChunkSize)
			if err != nil {
				return err
			}
			content, err := snapshot.Unpack(packed, c.Hash)
			if err != nil {
				return r.damaged(r.keyOf(c), err)
			}
			_, err = db.WriteAt(content, int64(n)*snapshot.ChunkSize)
			return err
		})
	}
	return downloads.Wait()
}
