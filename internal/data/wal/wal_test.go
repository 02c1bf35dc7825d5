package wal

import (
	"bytes"
	"database/sql"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "modernc.org/sqlite" // The driver.
)

const insert = `INSERT INTO t VALUES (randomblob(3000));`

// lab is a real database, and a copy of it that gets only what a reader delivers.
type lab struct {
	*testing.T
	path   string
	db     *sql.DB
	reader *Reader
	copied []byte
}

func newLab(t *testing.T) *lab {
	l := &lab{T: t, path: filepath.Join(t.TempDir(), "db")}
	var err error
	l.db, err = sql.Open("sqlite", l.path)
	l.must(err)
	l.db.SetMaxOpenConns(1)
	l.exec(`PRAGMA journal_mode = wal; PRAGMA synchronous = off; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = 5; CREATE TABLE t (x)`)
	l.reader, err = Open(l.path + "-wal")
	l.must(err)
	t.Cleanup(func() { l.must(errors.Join(l.db.Close(), l.reader.Close())) })
	return l
}

func (l *lab) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l *lab) exec(statements string) {
	l.Helper()
	_, err := l.db.Exec(statements)
	l.must(err)
}

func (l *lab) Page(number uint32, content []byte) error {
	end := int(number) * len(content)
	l.copied = append(l.copied, make([]byte, max(0, end-len(l.copied)))...)
	copy(l.copied[end-len(content):], content)
	return nil
}

func (l *lab) Commit(pages uint32) { l.copied = l.copied[:int(pages)*l.reader.PageSize()] }

func (l *lab) read() error { return l.reader.Read(make([]byte, BufferSize), l) }

func (l *lab) wantCurrent() {
	l.Helper()
	l.must(l.read())
	l.exec(`PRAGMA wal_checkpoint(restart)`)
	want, err := os.ReadFile(l.path)
	l.must(err)
	if !bytes.Equal(l.copied, want) {
		l.Errorf("the copy has %d bytes, and differs from the database's %d", len(l.copied), len(want))
	}
}

func TestUnreadEndOfAGenerationIsReadAfterTheNextHasBegun(t *testing.T) {
	l := newLab(t)
	for range 3 {
		l.exec(strings.Repeat(insert, 10))
		l.must(l.read())
		l.exec(strings.Repeat(insert, 10) + `PRAGMA wal_checkpoint(restart);` + insert)
		l.must(l.read())
	}
	l.wantCurrent()
}

func TestLargeTransactionIsDeliveredOnlyOnceItHasBeenCommitted(t *testing.T) {
	l := newLab(t)
	l.must(l.read())
	before := bytes.Clone(l.copied)
	for _, end := range []string{`ROLLBACK`, `COMMIT`} {
		l.exec(`BEGIN;` + strings.Repeat(insert, 300) + `UPDATE t SET x = randomblob(3000)`)
		l.must(l.read())
		if !bytes.Equal(l.copied, before) {
			t.Fatalf("it delivered pages before the %s", end)
		}
		l.exec(end)
	}
	l.exec(`DELETE FROM t WHERE rowid > 100; VACUUM`)
	l.wantCurrent()
}

func TestFramesThatMayHaveBeenMissedAreReported(t *testing.T) {
	const restart = `PRAGMA wal_checkpoint(restart);`
	for what, statements := range map[string]string{
		"overwritten":          insert + restart + strings.Repeat(insert, 30),
		"a generation skipped": restart + insert + restart + insert,
		"truncated":            insert + `PRAGMA wal_checkpoint(truncate);` + insert,
		"cut to its limit":     strings.Repeat(insert, 10) + `PRAGMA journal_size_limit = 150000;` + restart + insert,
		"deleted":              insert + `PRAGMA journal_mode = delete`,
		"replaced":             `PRAGMA journal_mode = delete;` + insert + `PRAGMA journal_mode = wal;` + insert,
	} {
		t.Run(what, func(t *testing.T) {
			l := newLab(t)
			l.exec(strings.Repeat(insert, 10))
			l.must(l.read())
			l.exec(statements)
			if err := l.read(); !errors.Is(err, ErrLost) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func FuzzAnyFileIsReadWithoutPanic(f *testing.F) {
	f.Add([]byte("\x37\x7f\x06\x82\x00\x2d\xe2\x18\x00\x00\x02\x00"), []byte("frame"))
	f.Fuzz(func(t *testing.T, start, frames []byte) {
		var h header
		copy(h[:], start)
		sum := checksum{}.over(h[:24], h.isBigEndian())
		binary.BigEndian.PutUint64(h[24:], uint64(sum.s0)<<32|uint64(sum.s1))
		l := &lab{T: t, path: filepath.Join(t.TempDir(), "wal")}
		l.must(os.WriteFile(l.path, append(h[:], frames...), 0o600))
		var err error
		if l.reader, err = Open(l.path); err == nil {
			err = errors.Join(l.read(), l.reader.Close())
		}
		if err != nil && !errors.Is(err, ErrLost) {
			t.Error(err)
		}
	})
}
