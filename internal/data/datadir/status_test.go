package datadir

import (
	"os"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestStreamThatFailsMakesOneEventForEachOutage(t *testing.T) {
	require.Slow(t)
	n := newNode(t)
	blog := n.deploy("blog", replicated, `data.sync_every = "10ms"`)
	n.write(blog, "hello")
	defer n.wake(blog)()
	for outage, note := range []string{"first", "second"} {
		since := time.Now()
		n.await("the stream is well", func() bool { return n.Status(blog.ID).SafeAt.After(since) && !n.isAlarmed(blog.ID) })
		n.bucket.down.Store(true)
		n.must(os.WriteFile(n.fileOf(blog), []byte(note), 0o600))
		n.await("its trouble is reported", func() bool { return len(n.events(lifecycle.Troubled)) > outage })
		time.Sleep(2 * followPoll) // Each poll is a chance to report it again.
		n.bucket.down.Store(false)
		n.await("it has caught up", func() bool { return n.Status(blog.ID).Err == nil })
		check.Equal(t, "events", len(n.events(lifecycle.Troubled)), outage+1)
	}
}

func (n *node) isAlarmed(id name.ID) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.byID[id].reported
}
