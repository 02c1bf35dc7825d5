package datadir

import (
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/rollout"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func (n *node) makeDatabase(path string) {
	db, err := sql.Open("sqlite", path)
	n.must(err)
	_, err = db.ExecContext(n.t.Context(), "CREATE TABLE t (b BLOB); INSERT INTO t VALUES (zeroblob(20000))")
	n.must(errors.Join(err, db.Close()))
}

func TestVerifyChecksChecksumsAndDatabases(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	verified, err := n.Verify(t.Context(), blog)
	n.must(err)
	check.Equal(t, "before it has run", verified, Verified{})

	n.write(blog, "hello")
	database := filepath.Join(n.dir(blog.Instance), "app.db")
	n.makeDatabase(database)
	n.must(n.Send(t.Context(), blog))
	verified, err = n.Verify(t.Context(), blog)
	n.must(err)
	check.Equal(t, "files and databases", []int{verified.Files, verified.Databases}, []int{2, 1})

	n.must(os.Truncate(database, 8192))
	n.must(n.Send(t.Context(), blog))
	_, err = n.Verify(t.Context(), blog)
	failsWith(t, err, `damage in "app.db"`)

	chunks, err := filepath.Glob(filepath.Join(n.bucket.String(), "instances", "*", "chunks", "*"))
	n.must(err)
	for _, chunk := range chunks {
		n.must(os.WriteFile(chunk, []byte("rot"), 0o600))
	}
	_, err = n.Verify(t.Context(), blog)
	failsWith(t, err, "the copy is damaged")
	check.Equal(t, "scratch files", n.filesIn(filepath.Join(n.disk, "apps", "blog", "seeds")), nil)

	n.must(os.RemoveAll(n.bucket.String()))
	_, err = n.Verify(t.Context(), blog)
	failsWith(t, err, "has no copy of blog")
	n.run()
	n.await("it has been sent again", func() bool { return n.Status(blog.ID).Current && n.repo(blog).Exists() })
}

func TestCopyThatIsFoundDamagedIsNotCurrentUntilItHasBeenSentAfresh(t *testing.T) {
	for state, awake := range map[string]bool{"asleep": false, "awake": true} {
		t.Run(state, func(t *testing.T) {
			n := newNode(t)
			blog := n.deploy("blog", replicated, `data.sync_every = "10ms"`)
			n.write(blog, "hello")
			time.Sleep(100 * time.Millisecond) // So that later copies rely on the file's stamp.
			n.must(n.Send(t.Context(), blog))
			if awake {
				defer n.wake(blog)()
			}
			chunks, err := filepath.Glob(filepath.Join(n.bucket.String(), "instances", "*", "chunks", "*"))
			n.must(errors.Join(err, os.WriteFile(chunks[0], []byte("rot"), 0o600)))
			_, err = n.Verify(t.Context(), blog)
			failsWith(t, err, "afresh")
			if !awake { // Nothing is sent until the service runs.
				status := n.Status(blog.ID)
				check.Equal(t, "current", status.Current, false)
				failsWith(t, status.Err, "damaged")
				n.run()
			}
			n.await("it has been sent afresh", func() bool { return n.Status(blog.ID).Err == nil })
			_, err = n.Verify(t.Context(), blog)
			n.must(err)
		})
	}
}

func TestWaitForASyncJustAfterAWakeOutlastsTheStreamsStart(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	n.write(blog, "before the wake")
	defer n.wake(blog)()
	n.must(os.WriteFile(n.fileOf(blog), []byte("after it"), 0o600))
	n.awaitSync(t.Context(), blog.ID, time.Now())
	check.Equal(t, "in the bucket", n.inBucket(blog), "after it")
}

func TestStreamThatHasSentNothingIsNoCopy(t *testing.T) {
	n := newNode(t)
	blog := n.deploy("blog", replicated)
	_, _, err := n.repo(blog).BeginStream(t.Context(), rollout.DataVersion{}, false)
	n.must(err)
	_, err = n.Verify(t.Context(), blog)
	failsWith(t, err, "had not reached")
	_, err = n.Stage(t.Context(), blog, Moment{At: time.Now()})
	failsWith(t, err, "torpor data reset blog")

	n.must(errors.Join(n.Records.workspace.MakeData(t.Context(), blog), os.WriteFile(n.fileOf(blog), []byte("hello"), 0o600)))
	_, err = n.Verify(t.Context(), blog)
	failsWith(t, err, "the node still has its data")
}
