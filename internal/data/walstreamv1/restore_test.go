package walstreamv1

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/store/bucket"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// The fixture's instance has two streams of app.db. The first begins with pages. The second
// begins with an image that rests on a copy, and three segments follow that.
const (
	instance  = "bucket/instances/1ca799657bdb3e62/"
	ofPages   = instance + "e0/streams/d5e520e1132771e3/"
	ofImage   = instance + "e0/streams/f7c290aeed102512/"
	lastPart  = ofImage + "parts/3cd2b13acbf967ac77e98a03614b073b"
	ownChunk  = ofImage + "chunks/8ab6dd8744e99e8fd27ebdd0eea5e8a10bd350cfc622096abba01b8fa991cfd8"
	imageTime = 1798715576973395355
	thirdTime = 1798715584896364763
	lastTime  = 1798715596896313163
)

// unpack returns a directory with the objects that format 1 stored for the instance.
func unpack(t *testing.T) string {
	packed, err := os.ReadFile("../../../e2e/testdata/format1/lone.tar.gz")
	check.OK(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(packed))
	check.OK(t, err)
	dir, files := t.TempDir(), tar.NewReader(plain)
	for {
		file, err := files.Next()
		if errors.Is(err, io.EOF) {
			return dir
		}
		check.OK(t, err)
		if file.Typeflag == tar.TypeReg && strings.HasPrefix(file.Name, instance) {
			content, err := io.ReadAll(files)
			check.OK(t, err)
			check.Write(t, dir, file.Name, string(content))
		}
	}
}

func place(objects, stream string) Place {
	return Place{Bucket: bucket.Dir(objects), Prefix: stream, ChunkPrefix: instance + "chunks/"}
}

// editIndex changes the index of the stream that begins with an image.
func editIndex(t *testing.T, objects string, edit func(*index)) {
	x, err := restoration{Place: place(objects, ofImage)}.readIndex(t.Context())
	check.OK(t, err)
	edit(&x)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	check.OK(t, errors.Join(json.NewEncoder(w).Encode(x), w.Close()))
	check.Write(t, objects, ofImage+indexKey, packed.String())
}

func TestStreamIsRestoredAsItWasAtATime(t *testing.T) {
	objects := unpack(t)
	for _, c := range []struct {
		stream string
		at     time.Time
		latest int64
		hash   string // of the database that has the numbers in the comment
	}{
		{ofPages, time.Time{}, 1798715572733357425, "58dea64e915e3a1c"},    // 0 to 3
		{ofImage, time.Unix(0, imageTime), imageTime, "3f855099ee0bd44d"},  // 0 to 4
		{ofImage, time.Unix(0, lastTime-1), thirdTime, "5fe4327a70deebca"}, // 0 to 6
		{ofImage, time.Time{}, lastTime, "36e3934287aa5bc3"},               // 0 to 7
	} {
		dir, done := t.TempDir(), make(map[string]bool)
		latest, err := Restore(t.Context(), place(objects, c.stream), c.at, dir, done)
		check.OK(t, err)
		check.Equal(t, "latest commit", latest.UnixNano(), c.latest)
		check.Equal(t, "restored paths", done, map[string]bool{"app.db": true})
		content, err := os.ReadFile(filepath.Join(dir, "app.db"))
		check.OK(t, err)
		check.Equal(t, fmt.Sprint("content at ", c.latest), snapshot.HashOf(content)[:16], c.hash)
	}
}

func TestDatabaseIsLeftAloneIfTheStreamHasNothingForIt(t *testing.T) {
	objects := unpack(t)
	for why, c := range map[string]struct {
		stream string
		at     time.Time
		done   bool
	}{
		"the time is before its first state": {stream: ofImage, at: time.Unix(0, imageTime-1)},
		"it has been restored already":       {stream: ofImage, done: true},
		"the stream never had a database":    {stream: instance + "e0/streams/empty/"},
	} {
		dir, done := t.TempDir(), map[string]bool{"app.db": c.done}
		path := check.Write(t, dir, "app.db", "kept")
		latest, err := Restore(t.Context(), place(objects, c.stream), c.at, dir, done)
		check.OK(t, err)
		content, err := os.ReadFile(path)
		check.OK(t, err)
		check.Equal(t, "untouched when "+why, string(content) == "kept" && latest.IsZero() && done["app.db"] == c.done, true)
	}
}

func TestDatabaseThatHadBeenDeletedGoesWithItsJournals(t *testing.T) {
	objects, dir := unpack(t), t.TempDir()
	editIndex(t, objects, func(x *index) {
		x.Histories[0].Segments = append(x.Histories[0].Segments, segment{Seq: 5, At: lastTime + 1})
	})
	for _, file := range []string{"app.db", "app.db-wal", "app.db-shm", "app.db-journal", "other"} {
		check.Write(t, dir, file, "old")
	}
	_, err := Restore(t.Context(), place(objects, ofImage), time.Time{}, dir, make(map[string]bool))
	check.OK(t, err)
	left, err := filepath.Glob(filepath.Join(dir, "*"))
	check.OK(t, err)
	check.Equal(t, "files left", left, []string{filepath.Join(dir, "other")})
}

func TestDatabaseGetsItsDirectoriesAndItsMode(t *testing.T) {
	objects, dir := unpack(t), t.TempDir()
	editIndex(t, objects, func(x *index) {
		x.Histories[0].Path = []byte("a/b/app.db")
		x.Histories[0].Mode = 0o640
	})
	_, err := Restore(t.Context(), place(objects, ofImage), time.Time{}, dir, make(map[string]bool))
	check.OK(t, err)
	info, err := os.Stat(filepath.Join(dir, "a/b/app.db"))
	check.OK(t, err)
	check.Equal(t, "mode", info.Mode(), 0o640)
}

func TestDamageIsReportedAndNeverRestored(t *testing.T) {
	for message, damage := range map[string]func(objects string){
		ofImage + indexKey:        func(objects string) { check.OK(t, os.Remove(filepath.Join(objects, ofImage, indexKey))) },
		lastPart:                  func(objects string) { check.OK(t, os.Remove(filepath.Join(objects, lastPart))) },
		ownChunk:                  func(objects string) { check.Write(t, objects, ownChunk, "other") },
		"its content has changed": func(objects string) { check.Write(t, objects, lastPart, "other") },
		"run a newer torpor":      func(objects string) { editIndex(t, objects, func(x *index) { x.Format++ }) },
		"it lacks a segment": func(objects string) {
			editIndex(t, objects, func(x *index) { x.Histories[0].Segments = x.Histories[0].Segments[1:] })
		},
	} {
		objects := unpack(t)
		damage(objects)
		_, err := Restore(t.Context(), place(objects, ofImage), time.Time{}, t.TempDir(), make(map[string]bool))
		check.Equal(t, message+" counts as damage", errors.Is(err, snapshot.ErrDamaged), true)
		check.Contains(t, fmt.Sprint(err), message)
	}
}
