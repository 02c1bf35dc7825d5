package walstream

import (
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"math/bits"
	"os"
)

// spool is a [wal.Sink] that keeps the latest content of each page, at the page's own offset in
// a sparse file. It needs one bit of memory for each page of the database.
type spool struct {
	pageSize int
	file     *os.File // an unlinked temporary file; nil until there is a page
	has      []uint64 // a bit for each page, from page one
	pages    uint32   // the database's size after the last commit
}

func (s *spool) Page(number uint32, content []byte) (err error) {
	index := int(number - 1)
	if int64(index)*int64(s.pageSize) >= maxFile {
		return errors.New("the database is far too large")
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp(".", ""); err != nil {
			return err
		}
		if err := os.Remove(s.file.Name()); err != nil {
			return err
		}
	}
	if missing := index/64 + 1 - len(s.has); missing > 0 {
		s.has = append(s.has, make([]uint64, missing)...)
	}
	s.has[index/64] |= 1 << (index % 64)
	_, err = s.file.WriteAt(content, int64(index)*int64(s.pageSize))
	return err
}

func (s *spool) Commit(pages uint32) { s.pages = pages }

// indexes yields the zero-based indexes of the spooled pages, except for pages
// beyond the database's current size.
func (s *spool) indexes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for n, word := range s.has {
			for ; word != 0; word &= word - 1 {
				if index := n*64 + bits.TrailingZeros64(word); index >= int(s.pages) || !yield(index) {
					return
				}
			}
		}
	}
}

func (s *spool) count() (count int) {
	for range s.indexes() {
		count++
	}
	return count
}

// writeTo writes the pages as [reply] describes.
func (s *spool) writeTo(w io.Writer) error {
	page := make([]byte, 4+s.pageSize)
	for index := range s.indexes() {
		binary.BigEndian.PutUint32(page, uint32(index+1))
		if _, err := s.file.ReadAt(page[4:], int64(index)*int64(s.pageSize)); err != nil {
			return err
		}
		if _, err := w.Write(page); err != nil {
			return err
		}
	}
	return nil
}

func (s *spool) close() {
	if s.file != nil {
		_ = s.file.Close() // Its content is no longer needed.
	}
}
