package releasecache

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/name"
)

// An asset is stored in pieces. Each piece is small enough to be verified in memory before any of it is used.
const (
	pieceSize = 4 << 20
	maxPieces = 8 << 10
)

// index is written after all of an upload's pieces. Pieces are named by their
// upload, so two nodes that publish at once do not mix them.
type index struct {
	Upload name.ID `json:"upload"`
	Pieces int     `json:"pieces"`
}

func (i index) piece(n int) string { return fmt.Sprintf("%s.%d", i.Upload, n) }

// upload stores what fill writes as an asset.
func (r remote) upload(ctx context.Context, a asset, fill func(io.Writer) error) error {
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithLowerEncoderMem(true))
	if err != nil {
		return err
	}
	made := index{Upload: name.NewID()}
	c := cutter{emit: func(piece []byte) error {
		if made.Pieces == maxPieces {
			return fault.Invalid.Errorf("it is over the limit of %d GiB", maxPieces*pieceSize>>30)
		}
		made.Pieces++
		return r.put(ctx, r.key(a, made.piece(made.Pieces-1)), packer.EncodeAll(piece, nil))
	}}
	if err := fill(&c); err != nil {
		return cmp.Or(c.err, err) // Prefer the bucket's error, since fill may blame the file that it was reading.
	}
	if err := c.flush(); err != nil {
		return err
	}
	text, _ := json.Marshal(made) // It cannot fail.
	return r.put(ctx, r.key(a, indexName), text)
}

// cutter is a writer that emits whole pieces.
type cutter struct {
	emit  func(piece []byte) error
	piece []byte
	err   error
}

func (c *cutter) Write(p []byte) (written int, _ error) {
	for written < len(p) && c.err == nil {
		n := min(len(p)-written, pieceSize-len(c.piece))
		c.piece, written = append(c.piece, p[written:written+n]...), written+n
		if len(c.piece) == pieceSize {
			c.err = c.flush()
		}
	}
	return written, c.err
}

func (c *cutter) flush() error {
	piece := c.piece
	c.piece = c.piece[:0]
	if len(piece) == 0 {
		return nil
	}
	return c.emit(piece)
}

// download calls use with an asset's content.
func (r remote) download(ctx context.Context, a asset, use func(io.Reader) error) error {
	text, err := r.get(ctx, a, indexName)
	if err != nil {
		return err
	}
	var whole index
	if err := json.Unmarshal(text, &whole); err != nil {
		return fmt.Errorf("%s: %w", r.key(a, indexName), err)
	}
	content, w := io.Pipe()
	var failure error
	var reader sync.WaitGroup
	reader.Go(func() {
		failure = r.copyPieces(ctx, a, whole, w)
		w.CloseWithError(failure)
	})
	err = use(content)
	_ = content.Close() // It never fails.
	reader.Wait()
	if err == nil {
		return nil
	}
	return cmp.Or(failure, err)
}

// copyPieces writes an asset's content to a pipe. It stops without an error if the reader closes the pipe.
func (r remote) copyPieces(ctx context.Context, a asset, whole index, to *io.PipeWriter) error {
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxObject))
	if err != nil {
		return err
	}
	defer unpacker.Close()
	var piece []byte
	for n := range min(whole.Pieces, maxPieces) {
		packed, err := r.get(ctx, a, whole.piece(n))
		if err != nil {
			return err
		}
		if piece, err = unpacker.DecodeAll(packed, piece[:0]); err != nil {
			return err
		}
		if written, _ := to.Write(piece); written < len(piece) {
			break
		}
	}
	return nil
}
