package logs

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

var noon = time.Date(2020, 3, 1, 12, 0, 0, 5, time.UTC)

func wantTexts(t testing.TB, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d lines %.40q, want %d lines %.40q", len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

func TestLineAsJSON(t *testing.T) {
	got, err := json.Marshal(Line{At: noon, Launch: 0xab, Release: 7, Source: App, Text: "hi"})
	check.OK(t, err)
	want := `{"at":"2020-03-01T12:00:00.000000005Z","launch":"00000000000000ab","release":"v7","source":"app","line":"hi"}`
	if string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzRecordsKeepAllText(f *testing.F) {
	f.Add(int64(0), uint64(0), uint32(0), "", uint16(0))
	f.Add(noon.UnixNano(), uint64(1), uint32(7), " two\r\n\nlines \xff\x00\n", uint16(0))
	f.Add(int64(-1), uint64(1<<63), uint32(1<<31), "é€😀\r\n", uint16(maxText-3))
	f.Fuzz(func(t *testing.T, nanos int64, launch uint64, release uint32, text string, padding uint16) {
		text = strings.Repeat("x", int(padding)) + text
		head := Line{At: time.Unix(0, nanos).UTC(), Launch: name.ID(launch), Release: name.Release(release), Source: Node}
		line := head
		line.Text = text

		var joined strings.Builder
		for record := range bytes.Lines(appendRecords(nil, line)) {
			got, ok := parseRecord(record)
			joined.WriteString(got.Text)
			got.Text = ""
			if !ok || got != head {
				t.Fatalf("%.100q reads as %+v, %t; want %+v", record, got, ok, head)
			}
		}
		want := strings.NewReplacer("\r\n", "", "\n", "").Replace(strings.TrimSuffix(text, "\r"))
		if joined.String() != want {
			t.Errorf("got text %q, want %q", joined.String(), want)
		}
	})
}

func FuzzAnyRecordIsReadOrRefused(f *testing.F) {
	f.Add([]byte("2020-03-01T12:00:00.000000005Z 00000000000000ab v7 app hi\n"))
	f.Add([]byte("2020-03-01T12:00:00.000000005Z - - torpor \n"))
	f.Add([]byte("2020-03-01T12:0\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for record := range bytes.Lines(data) {
			line, ok := parseRecord(record)
			if ok && (!line.Source.valid() || !bytes.HasSuffix(record, []byte(" "+line.Text+"\n"))) {
				t.Errorf("%q reads as %+v", record, line)
			}
		}
	})
}
