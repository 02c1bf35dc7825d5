package walstream

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/sys/sqlitedb"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

var (
	seeds = flag.Int("seeds", int(require.Seeds(1, 6)), "how many random histories to run")
	seed  = flag.Int("seed", 0, "the only history to run; it decides what the app does, but not when the stream looks")
)

const (
	mainDB    = "app.db"
	uploadsDB = "index/uploads.db" // Its rows name files, and it is never replaced.
)

var journalModes = []string{"delete", "truncate", "persist", "memory", "off", "wal", "wal", "wal"}

// history has two apps do the same things, one of them with replication.
type history struct {
	*lab
	random   *rand.Rand
	twin     *app
	twinDir  string
	step     int
	mode     string   // of mainDB's connection
	locks    bool     // whether that connection keeps its lock
	states   []string // the digests that mainDB has had, in order
	uploads  []string
	hasSaved bool
	trace    []string
}

func TestRandomHistoriesLookTheSameToTheAppAndEveryPointWasCommitted(t *testing.T) {
	for n := 1; n <= *seeds && (*seed == 0 || n == 1); n++ {
		number := max(n, *seed)
		t.Run(fmt.Sprint("seed ", number), func(t *testing.T) {
			h := &history{lab: newLab(t), random: rand.New(rand.NewPCG(uint64(number), 0)), twinDir: t.TempDir(), states: []string{"missing"}}
			h.twin = startApp(t, h.twinDir)
			steps := 120
			if number%6 == 0 { // Without notices every write costs a pause, and a rest after that.
				h.agents.noNotices, steps = true, 40
			}
			h.both(action{Do: "write", File: "index/readme", Size: 10})
			h.start()
			h.connect()
			for h.step = range steps {
				h.takeStep()
			}
			h.finish()
			h.checkPoints()
		})
	}
}

// both fails unless the two apps get the same result, and no error.
func (h *history) both(what action) string {
	h.Helper()
	with, without := h.app.Load().try(what), h.twin.try(what)
	if with != without || strings.HasPrefix(with, "error") {
		h.Fatalf("step %d, %+v: got %q with replication, and %q without", h.step, what, with, without)
	}
	h.trace = append(h.trace, fmt.Sprintf("%s step %d: %s %s %.60s %s", time.Now().Format(time.StampMicro), h.step, what.Do, what.File, what.Text, with))
	return with
}

// commit runs one transaction, and notes the state that it leaves.
func (h *history) commit(format string, args ...any) {
	h.Helper()
	h.both(execute(mainDB, fmt.Sprintf(format, args...)))
	h.states = append(h.states, h.both(action{Do: "digest", File: mainDB}))
}

func (h *history) connect() {
	h.commit(`SELECT count(*) FROM sqlite_schema`) // This rolls back what a kill has left.
	// An app does not change its journal mode within a second, so a journal that is left over is older.
	_ = os.Chtimes(filepath.Join(h.dir, mainDB+journalSuffix), time.Time{}, time.Now().Add(-2*truncationTime))
	h.commit(`PRAGMA page_size = %d`, 512<<h.random.IntN(8)) // Only a new or vacuumed database takes it.
	h.mode, h.locks = journalModes[h.random.IntN(len(journalModes))], h.random.IntN(6) == 0
	h.commit(`PRAGMA journal_mode = %s; PRAGMA cache_size = 5; PRAGMA wal_autocheckpoint = %d; PRAGMA journal_size_limit = %d`,
		h.mode, []int{0, 10, 100}[h.random.IntN(3)], []int{-1, -1, 0, 50000}[h.random.IntN(4)])
	if h.locks {
		h.commit(`PRAGMA locking_mode = exclusive`)
	}
	h.commit(`CREATE TABLE IF NOT EXISTS t (x)`)
	h.both(execute(uploadsDB, `PRAGMA journal_mode = `+[]string{"delete", "wal"}[h.random.IntN(2)]+`; CREATE TABLE IF NOT EXISTS t (x)`))
}

func (h *history) disconnect() {
	h.both(action{Do: "close", File: mainDB})
	h.both(action{Do: "close", File: uploadsDB})
}

func (h *history) insertion() string {
	return fmt.Sprintf(`WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO t SELECT printf('%%.*c %d', i * 37 %% 900, 'x') FROM n`,
		1+h.random.IntN(150), h.step)
}

func (h *history) takeStep() {
	switch n := h.random.IntN(100); {
	case n < 40:
		h.change()
	case n < 55:
		h.upload()
		if n%2 == 0 && !h.locks {
			h.must(h.AwaitSync(h.Context()))
		}
	case n < 62:
		h.commit(`PRAGMA wal_checkpoint(%s)`, []string{"passive", "full", "restart", "truncate"}[h.random.IntN(4)])
	case n < 70:
		h.leaveUnfinished()
	case n < 82:
		h.disconnect()
		h.handleFiles()
		h.connect()
	case n < 85:
		for _, agent := range h.runner.started() {
			_ = agent.Stop(h.Context(), "KILL", 0) // Most have been removed.
		}
	case n < 88:
		h.crash()
		h.start()
	case !h.locks || h.mode != "memory" && h.mode != "off": // Otherwise nothing shows that no write is under way.
		var at time.Time
		if n%2 == 0 {
			at = h.sync()
		} else {
			h.must(h.AwaitSync(h.Context()))
		}
		if got, want := h.digestOf(filepath.Join(h.restore(at), mainDB)), h.states[len(h.states)-1]; got != want {
			h.Fatalf("step %d: the bucket is said to be current, and has %s, not %s", h.step, got, want)
		}
	}
}

func (h *history) change() {
	switch n := h.random.IntN(12); {
	case n < 6:
		h.commit("%s", h.insertion())
	case n < 8:
		h.commit(`UPDATE t SET x = x || %d WHERE rowid %% 7 = %d`, h.step, h.random.IntN(7))
	case n < 10:
		h.commit(`DELETE FROM t WHERE rowid %% 3 != %d`, h.random.IntN(3))
	case n < 11:
		h.commit(`VACUUM`)
	default:
		h.commit(`BEGIN; DROP TABLE IF EXISTS other; CREATE TABLE other AS SELECT x AS column%d FROM t LIMIT 50; COMMIT`, h.step)
	}
}

// upload stores a file and then a row that names it, and may delete an earlier row and then its file.
func (h *history) upload() {
	file := fmt.Sprintf("uploads/%d/%d", h.step%3, h.step)
	h.both(action{Do: "write", File: file, Size: uploadSize})
	h.both(execute(uploadsDB, fmt.Sprintf(`INSERT INTO t VALUES ('%s')`, file)))
	h.uploads = append(h.uploads, file)
	if h.random.IntN(3) == 0 {
		at := h.random.IntN(len(h.uploads))
		h.both(execute(uploadsDB, fmt.Sprintf(`DELETE FROM t WHERE x = '%s'`, h.uploads[at])))
		h.both(action{Do: "delete", File: h.uploads[at]})
		h.uploads = slices.Delete(h.uploads, at, at+1)
	}
}

const uploadSize = 20_000

// leaveUnfinished lets the stream meet a transaction that has spilled into the database, and then ends that in some way.
func (h *history) leaveUnfinished() {
	h.both(execute(mainDB, `BEGIN; UPDATE t SET x = 'unfinished' || x; `+h.insertion()))
	time.Sleep(2 * h.manifest.Data.SyncInterval())
	switch n := h.random.IntN(3); {
	case n == 0 || h.mode == "off":
		h.commit(`UPDATE t SET x = substr(x, 11); COMMIT`)
	case n == 1 || h.mode == "memory":
		h.commit(`ROLLBACK`)
	default:
		h.app.Load().kill()
		h.twin.kill()
		time.Sleep(2 * h.manifest.Data.SyncInterval())
		h.app.Store(startApp(h.T, h.dir))
		h.twin = startApp(h.T, h.twinDir)
		h.connect()
	}
}

// handleFiles does what an app may do with a database that it has closed.
func (h *history) handleFiles() {
	switch n := h.random.IntN(5); {
	case n == 0 || !h.hasSaved:
		h.both(action{Do: "copy", File: mainDB, Text: "saved.db"})
		h.hasSaved = true
	case n == 1:
		h.both(action{Do: "copy", File: "saved.db", Text: mainDB})
	case n == 2:
		h.both(action{Do: "rename", File: "saved.db", Text: mainDB})
		h.hasSaved = false
	case n == 3:
		h.both(action{Do: "delete", File: mainDB})
		h.states = append(h.states, "missing")
	}
}

// finish checks that the two apps have left the same files.
func (h *history) finish() {
	h.disconnect()
	h.must(h.Finish(h.Context()))
	with, without := h.describe(h.dir), h.describe(h.twinDir)
	for at := range with {
		if strings.HasSuffix(at, journalSuffix) && without[at] != "" { // It has random numbers.
			with[at] = without[at]
		}
	}
	if !maps.Equal(with, without) {
		h.Errorf("files:\nwith replication %q\n         without %q", with, without)
	}
}

func (h *history) checkPoints() {
	states, points := h.states, h.points()
	for n, at := range points {
		dir := h.restore(at)
		state := h.digestOf(filepath.Join(dir, mainDB))
		found := slices.Index(states, state)
		if found < 0 {
			next, _ := slices.BinarySearch(h.trace, at.Format(time.StampMicro))
			h.Fatalf("point %d, of %s, has %s, which was committed too early (%v) or never. Before it:\n%s",
				n, at.Format(time.StampMicro), state, slices.Contains(h.states, state), strings.Join(h.trace[max(0, next-40):next], "\n"))
		}
		states = states[found:]
		h.checkUploads(dir)
		h.must(os.RemoveAll(dir))
	}
	if last := h.states[len(h.states)-1]; states[0] != last {
		h.Errorf("the last point has %s, not %s", states[0], last)
	}
}

func (h *history) checkUploads(dir string) {
	if sum := h.digestOf(filepath.Join(dir, uploadsDB)); sum == "missing" || strings.HasPrefix(sum, "0 rows") {
		return
	}
	db, err := openDatabase(filepath.Join(dir, uploadsDB))
	h.must(err)
	rows, err := db.Query(`SELECT x FROM t`)
	h.must(err)
	err = sqlitedb.Each(rows, func() error {
		var file string
		err := rows.Scan(&file)
		if content, _ := os.ReadFile(filepath.Join(dir, file)); !bytes.Equal(content, contentOf(file, uploadSize)) {
			h.Errorf("a row names %s, of which the point has %d bytes", file, len(content))
		}
		return err
	})
	h.must(errors.Join(err, db.Close()))
}
