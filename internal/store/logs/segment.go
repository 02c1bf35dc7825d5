package logs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
)

// segment is a reader's place in one of a log's files. It stays readable when
// the file is renamed or dropped.
type segment struct {
	file   *os.File
	info   fs.FileInfo // Nothing past its size is read.
	offset int64
}

func openSegment(path string) (segment, error) {
	file, err := os.Open(path)
	if err != nil {
		return segment{}, err
	}
	info, err := file.Stat()
	if err != nil {
		return segment{}, errors.Join(err, file.Close())
	}
	return segment{file: file, info: info}, nil
}

func closeSegments(segments []segment) {
	for _, seg := range segments {
		_ = seg.file.Close() // It was only read.
	}
}

// next returns the next batch of lines, skipping damaged ones. It returns
// [io.EOF] when no finished record is left.
func (s *segment) next() ([]Line, error) {
	batch, err := s.read(s.offset, min(s.offset+batchSize, s.info.Size()))
	if err != nil {
		return nil, err
	}
	n := bytes.LastIndexByte(batch, '\n') + 1
	if n == 0 && len(batch) < batchSize {
		return nil, io.EOF
	}
	if n == 0 {
		n = batchSize // Too long for a record, so damaged.
	}
	s.offset += int64(n)
	var lines []Line
	for record := range bytes.Lines(batch[:n]) {
		if line, ok := parseRecord(record); ok {
			lines = append(lines, line)
		}
	}
	return lines, nil
}

// seekLast moves to just before the file's last n lines, or to its start if it
// has fewer. It returns how many of the n lines were missing.
func (s *segment) seekLast(n int) (short int, err error) {
	s.offset = s.info.Size()
	for n > 0 && s.offset > 0 {
		start := max(0, s.offset-batchSize)
		batch, err := s.read(start, s.offset)
		if err != nil {
			return 0, err
		}
		// A record that begins before the batch is left for the next round,
		// unless it fills the batch: then it is damaged, and is passed over.
		for first := true; n > 0 && len(batch) > 0; first = false {
			i := bytes.LastIndexByte(batch[:len(batch)-1], '\n') + 1
			if i == 0 && start > 0 && !first {
				break
			}
			if _, ok := parseRecord(batch[i:]); ok {
				n--
			}
			batch = batch[:i]
		}
		s.offset = start + int64(len(batch))
	}
	return n, nil
}

// read returns the bytes from start up to end, or [io.EOF] if someone has cut
// the file short of them.
func (s *segment) read(start, end int64) ([]byte, error) {
	buf := make([]byte, max(0, end-start))
	_, err := s.file.ReadAt(buf, start)
	return buf, err
}
