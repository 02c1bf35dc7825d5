package walstream

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/time/rate"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/store/catalog"
)

// restartPause is how long to wait before trying again when an agent fails to start.
const restartPause = 10 * time.Second

// logs is the node's side of following write-ahead logs: it starts the session's agent,
// and tracks which logs the agent follows. The agent is only an optimization. Whenever
// it fails, the tracker reads the database's files instead.
type logs struct {
	agents   *Agents
	instance catalog.Resolved
	dir      string
	user     *runner.User

	agent     *agentConn // nil until it is needed
	startFrom time.Time
	warning   rate.Sometimes
	followed  map[string]bool // by the database's path
}

func newLogs(agents *Agents, r catalog.Resolved, dir string, user *runner.User) *logs {
	return &logs{agents: agents, instance: r, dir: dir, user: user, warning: rate.Sometimes{Interval: time.Hour}, followed: make(map[string]bool)}
}

// ask sends a request to the agent. If the agent fails, ask stops it and returns a reply with Lost set.
func (l *logs) ask(v verb, at string) reply {
	answer, err := l.agent.ask(v, at)
	if err != nil {
		l.fail(err)
		return reply{Lost: true}
	}
	if answer.Lost {
		delete(l.followed, at)
	}
	return answer
}

// fail stops a broken agent, and logs a warning at most once an hour.
func (l *logs) fail(err error) {
	err = errors.Join(err, l.stop())
	l.warning.Do(func() {
		l.agents.Log.Warn("databases are compared whole until the stream has an agent again", "instance", l.instance.Name, "error", err)
	})
}

// follow asks the agent to read a database's log from its first frame. It
// returns the page size, or zero if the log cannot be followed.
func (l *logs) follow(ctx context.Context, at string, info fs.FileInfo) (pageSize int) {
	if len(l.followed) >= maxFollowed || l.agent == nil && time.Now().Before(l.startFrom) {
		return 0
	}
	if l.agent == nil {
		var err error
		if l.agent, err = startAgent(ctx, l.agents.Runner, l.instance, l.dir, l.userFor(info)); err != nil {
			l.fail(err)
			l.startFrom = time.Now().Add(restartPause)
			return 0
		}
	}
	answer := l.ask(follow, at)
	if answer.Lost {
		return 0
	}
	l.followed[at] = true
	return answer.PageSize
}

// userFor returns the user that the agent runs as. That is the app's user, except that a container
// chooses its files' owners, so a node that is root uses the database's owner.
func (l *logs) userFor(info fs.FileInfo) *runner.User {
	if os.Geteuid() != 0 || !l.instance.Release.Manifest.HasContainerData() {
		return l.user
	}
	file := snapshot.Describe("", info)
	owner := &runner.User{UID: file.UID, GID: file.GID}
	owner.GID = cmp.Or(l.user, owner).GID // Only the app's group may reach the directory.
	return owner
}

func (l *logs) forget(at string) {
	if l.followed[at] {
		l.ask(forget, at)
	}
}

// stop kills the agent, if there is one, and waits for it to exit.
func (l *logs) stop() error {
	if l.agent == nil {
		return nil
	}
	agent := l.agent
	l.agent = nil
	clear(l.followed)
	return agent.close()
}

// followLog brings the entry of an open database up to its last commit by way of the
// write-ahead log. It reports false if the log cannot be followed.
//
// As long as the agent has missed no frame, its pages are the only changes. Otherwise the agent starts again at
// the log's first frame, and the database file is compared. A checkpoint may write to the file during the
// comparison, but only pages that the agent has too, and the agent's pages are applied on top.
func (t *tracker) followLog(ctx context.Context, at string, f *os.File, info fs.FileInfo) (followed bool, err error) {
	if e := t.entries[at]; t.logs.followed[at] && e != nil && e.seen.Inode == snapshot.StampOf(info).Inode && t.takePages(e) {
		t.describe(at, info, false)
		return true, nil
	}
	t.logs.forget(at)
	if log, err := t.root.Lstat(at + walSuffix); err != nil || log.Size() == 0 {
		return false, nil //nolint:nilerr // Reading the files reports any error.
	}
	pageSize := t.logs.follow(ctx, at, info)
	if pageSize != readHeader(f).pageSize() {
		return false, nil
	}
	t.takeWrites(at)
	if info, err = f.Stat(); err != nil {
		return true, err
	}
	e := t.describe(at, info, false)
	e.setBlockSize(pageSize)
	if !e.isCurrent(info) {
		_, err = t.compare(ctx, e, f, info, pageSize, true)
		e.Stamp = snapshot.Stamp{}
	}
	if err == nil && !t.takePages(e) {
		err = errUnstable
	}
	if now, missing := t.root.Lstat(at); err == nil && (missing != nil || !os.SameFile(now, info)) {
		err = errUnstable
	}
	if err != nil {
		t.logs.forget(at)
		return true, err
	}
	for _, suffix := range sidecarSuffixes {
		t.removeSidecar(at + suffix)
	}
	return true, nil
}

// takePages stages the pages that the agent has read from a database's log. It
// reports false if any pages may be missing.
func (t *tracker) takePages(e *entry) bool {
	at := string(e.Path)
	answer := t.logs.ask(take, at)
	if answer.Lost || answer.Pages == 0 && answer.Count == 0 {
		return !answer.Lost
	}
	if answer.PageSize != e.blockSize {
		t.logs.fail(errors.New("the stream's agent sent pages of another size"))
		return false
	}
	e.Stamp = snapshot.Stamp{}
	t.resize(e, int64(answer.Pages)*int64(answer.PageSize))
	err := t.logs.agent.readPages(answer, func(offset int64, content []byte) { t.patch(e, offset, content) })
	if err != nil {
		t.logs.fail(err)
	}
	return err == nil
}
