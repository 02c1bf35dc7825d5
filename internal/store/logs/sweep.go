package logs

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/sys/wait"
)

// spend counts n written bytes against the node's limit. Nothing is credited when
// a log drops a file, because the next sweep finds that space.
func (s *Store) spend(n int64) {
	if s.room.Add(-n) < 0 {
		wait.Notify(s.full)
	}
}

// sweepWhenFull keeps the store within the node's limit until ctx ends. A sweep examines every file, so
// each sweep leaves room for at least a tenth of the limit to be written before the next.
func (s *Store) sweepWhenFull(ctx context.Context) {
	target := s.limits.Node - s.limits.Node/10
	for {
		select {
		case <-s.full:
		case <-ctx.Done():
			return
		}
		if s.room.Load() >= 0 {
			continue // The request came while the last sweep was making room.
		}
		s.room.Store(0) // The sweep may miss what is written from here on, so that is counted separately.
		size, err := s.sweep(ctx, target)
		if err != nil && ctx.Err() == nil {
			slog.Warn("old logs were not all dropped", "dir", s.dir, "error", err)
		}
		s.room.Add(s.limits.Node - min(size, target))
	}
}

// sweep drops the files written longest ago until at most target bytes are left, and returns
// how many bytes are left. It continues past a file that it cannot drop.
func (s *Store) sweep(ctx context.Context, target int64) (int64, error) {
	files, size, err := s.survey(ctx)
	if err != nil {
		return target, err
	}
	slices.SortFunc(files, func(a, b logFile) int { return a.modified.Compare(b.modified) })
	for _, file := range files {
		if size <= target || ctx.Err() != nil {
			break
		}
		freed, dropErr := s.acquire(file.instance).dropOldest(file.modified)
		s.unref(file.instance)
		if dropErr != nil {
			err = dropErr
			continue
		}
		size -= freed
	}
	return size, err
}

// logFile is what a sweep knows of one file. It has no name, since rotation
// may change that at any time.
type logFile struct {
	instance name.ID
	modified time.Time
}

// survey lists the store's files and adds up their sizes.
func (s *Store) survey(ctx context.Context) (files []logFile, size int64, err error) {
	dir, err := os.Open(s.dir)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = dir.Close() }()
	for ctx.Err() == nil {
		infos, err := dir.Readdir(1024)
		if errors.Is(err, io.EOF) {
			return files, size, nil
		}
		if err != nil {
			return nil, 0, err
		}
		for _, info := range infos {
			id, _, _ := strings.Cut(info.Name(), ".")
			if instance, err := name.ParseID(id); err == nil && strings.HasSuffix(info.Name(), ".log") {
				files = append(files, logFile{instance, info.ModTime()})
				size += info.Size()
			}
		}
	}
	return nil, 0, ctx.Err()
}
