package snapshot

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func never(error) bool { return false }

func (l *lab) begin() *Log {
	l.Helper()
	log, _, err := l.repo.BeginStream(l.Context(), rollout.DataVersion{}, false)
	l.must(err)
	return log
}

// patched is a stream of one file, and that file's content.
type patched struct {
	*lab
	log     *Log
	content []byte
}

func newPatched(t *testing.T, size int) *patched {
	p := &patched{lab: newLab(t), content: []byte(noise(size))}
	p.write("file", string(p.content))
	p.take(Asleep)
	p.log = p.begin()
	return p
}

// commit writes over the blocks at some offsets, and returns the new state's time.
func (p *patched) commit(blockSize int, offsets ...int) time.Time {
	p.Helper()
	draft := p.log.NewDraft(p.Context(), never)
	change := &Change{File: File{Path: []byte("file"), Mode: 0o600, Size: int64(len(p.content))}}
	for _, at := range offsets {
		copy(p.content[at:], noise(blockSize))
		change.Edit(at/ChunkSize, Edit{Patches: []Patch{draft.AddPatch(at%ChunkSize, p.content[at:at+blockSize])}})
	}
	now := time.Now()
	p.must(draft.Commit(p.Context(), []*Change{change}, now))
	return now
}

func (p *patched) restoreAt(at time.Time) ([]byte, error) {
	dir, repo := p.TempDir(), p.open()
	if _, err := repo.RestoreStreamed(p.Context(), repo.PointAt(at), dir, false); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, "file"))
}

func (p *patched) wantAt(at time.Time, want []byte) {
	p.Helper()
	if got, err := p.restoreAt(at); err != nil || !bytes.Equal(got, want) {
		p.Errorf("at %v: the file differs, or %v", at, err)
	}
}

func TestMergedAndThinnedStreamGivesEachStateThatItKeeps(t *testing.T) {
	const blockSize, blocks = 512, 64
	p, random := newPatched(t, blocks*blockSize), rand.New(rand.NewPCG(1, 2))
	var times []time.Time
	var states [][]byte
	for range fan*fan + fan + 1 {
		times = append(times, p.commit(blockSize, random.IntN(blocks)*blockSize, random.IntN(blocks)*blockSize))
		states = append(states, slices.Clone(p.content))
		p.must(p.log.Compact(t.Context()))
	}
	last := len(times) - 1
	for at, shown := range map[int]int{last: last, last - 299: last - 299, fan*fan - 1: fan*fan - 1, fan + 5: fan - 1} {
		p.wantAt(times[at], states[shown])
	}
	if spans, err := p.repo.chainAt(t.Context(), p.log.Stream(), time.Time{}); err != nil || len(spans) != 3 {
		t.Errorf("the last state is made of %v, %v", spans, err)
	}
	if count := len(p.objects()); count > 400 {
		t.Errorf("%d objects are left", count)
	}
}

func TestKeptDeltasStayBoundedAndWhole(t *testing.T) {
	var spans []span
	for to := 1; to <= 3*fan*fan*fan; to++ {
		for n, level := range levels {
			if to%level.states == 0 {
				spans = append(spans, span{from: []int{to - level.states, 0}[n/(len(levels)-1)], to: to})
			}
		}
		if to%(10*fan) == 0 {
			old := needless(slices.Clone(spans), to)
			spans = slices.DeleteFunc(spans, func(sp span) bool { return slices.Contains(old, sp) })
		}
	}
	for _, sp := range spans {
		if found, err := chain(spans, 0, sp.to); err != nil || len(found) > len(levels)*fan || len(spans) > 700 {
			t.Fatalf("state %d, among %d deltas, is made of %v, %v", sp.to, len(spans), found, err)
		}
	}
}

func TestDamageToAStreamFailsItsRestore(t *testing.T) {
	const blockSize = ChunkSize / 2
	p := newPatched(t, 6*ChunkSize)
	var offsets []int
	for at := 0; at < 5*ChunkSize; at += blockSize { // More than one pack.
		offsets = append(offsets, at)
	}
	p.commit(blockSize, offsets...)
	p.commit(blockSize, 5*ChunkSize)
	p.wantAt(time.Time{}, p.content)
	for _, path := range p.objects() {
		if !strings.Contains(path, "/streams/") {
			continue
		}
		whole, err := os.ReadFile(path)
		p.must(errors.Join(err, os.Remove(path)))
		_, err = p.restoreAt(time.Time{})
		if !strings.Contains(path, "0002-1-") { // A missing last delta cannot be told from lag.
			p.wantError("without "+path, err, ErrDamaged)
		}
		// Compressed data has spare bits, so this flips one in a checksum or in random content, where every bit matters.
		flip := func(at int) []byte {
			flipped := slices.Clone(whole)
			flipped[at] ^= 1
			return flipped
		}
		checksum := len(whole) - 1
		if strings.Contains(path, "/deltas/") { // The header's checksum.
			checksum = 3 + int(binary.BigEndian.Uint32(whole))
		}
		for _, spoilt := range [][]byte{whole[:2], whole[:20], whole[:len(whole)-1], flip(checksum), flip(len(whole) - 100)} {
			p.must(os.WriteFile(path, spoilt, 0o600))
			_, err := p.restoreAt(time.Time{})
			p.wantError("with a spoilt "+path, err, ErrDamaged)
		}
		p.must(os.WriteFile(path, whole, 0o600))
	}
}

func TestStreamWithNoDeltaLeavesTheDataAsTheOneBeforeHadIt(t *testing.T) {
	p := newPatched(t, 1024)
	p.commit(512, 0)
	_, start, err := p.repo.BeginStream(t.Context(), rollout.DataVersion{}, false)
	p.must(err)
	p.wantAt(time.Time{}, p.content)
	if f := start.Files[1]; len(start.Changes) != 1 || f.Chunks[0] != "" || f.Stamp != (Stamp{}) {
		t.Errorf("the patched file would not be sent again: %+v", start)
	}
}

func TestSweepSparesTheChunksThatARunningStreamHasSentAhead(t *testing.T) {
	l := newLab(t)
	l.write("file", "old")
	dropped := l.take(Manual)
	draft := l.begin().NewDraft(t.Context(), never)
	hash := draft.AddChunk([]byte("ahead"))
	l.must(errors.Join(draft.Discard(), l.repo.Drop(t.Context(), dropped.ID), l.repo.Sweep(t.Context())))
	if _, err := os.Stat(filepath.Join(l.bucket.String(), l.repo.ChunkPrefix()+hash)); errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
}

func TestPointHasTheDataVersionThatItsStreamHadThen(t *testing.T) {
	l := newLab(t)
	stream := l.begin().Stream()
	var times []time.Time
	for n := range maxMarks + 2 {
		l.must(l.repo.Mark(t.Context(), stream.ID, rollout.DataVersion{Marker: name.Release(n + 1)}))
		times = append(times, time.Now())
	}
	for at, want := range map[time.Time]name.Release{{}: maxMarks + 2, times[5]: 6, times[0]: 2} {
		if got := l.open().PointAt(at).DataVersion().Marker; got != want {
			t.Errorf("at %v: got %v, want %v", at, got, want)
		}
	}
}

func TestSweepBesideAStreamSparesAChunkThatTheStreamTakesUpAgain(t *testing.T) {
	l := newLab(t)
	log := l.begin()
	send := func(content string) (path string) {
		draft := log.NewDraft(t.Context(), never)
		hash := draft.AddChunk([]byte(content))
		l.must(draft.Discard())
		return filepath.Join(l.bucket.String(), l.repo.ChunkPrefix()+hash)
	}
	garbage := send("garbage")
	send("again")
	log.BeginSweep(make(map[string]bool))
	again := send("again")
	l.must(l.repo.SweepBeside(t.Context(), log))
	check.Equal(t, "kept", []bool{check.Exists(garbage), check.Exists(again)}, []bool{false, true})
}

func TestStreamOfManyStatesASecondKeepsDaysOfHistory(t *testing.T) {
	const every, days = 10 * time.Minute, 12 // between two deltas of the top level
	top := levels[len(levels)-1].states
	var kept []span
	for n := 1; n <= int(days*24*time.Hour/every); n++ {
		kept = append(kept, span{to: n * top, at: int64(time.Duration(n) * every)})
		old := needless(slices.Clone(kept), n*top)
		kept = slices.DeleteFunc(kept, func(sp span) bool { return slices.Contains(old, sp) })
	}
	if history := time.Duration(kept[len(kept)-1].at - kept[0].at); history < 9*24*time.Hour || len(kept) > 62 {
		t.Errorf("%d deltas cover %s", len(kept), history)
	}
}
