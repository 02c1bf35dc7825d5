package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// pausesOften lets a stream catch up on a slow machine too, where a pause takes over a second.
const pausesOften = `data.copy_every = "1s"`

func TestStreamOfABusyPostgreSQLRestoresToOneMoment(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	db, _, query := n.postgres(replicated, pausesOften, `data.sync_every = "100ms"`)
	query("create table accounts as select n, 0 as balance from generate_series(1, 20000) n; create unique index on accounts (n)")
	query("create table transfers (amount int)")
	// Each transaction changes both tables, and checkpoints write them to their files all the while.
	stop := filepath.Join(n.Dir, "stop")
	done := background(func() string {
		return query(fmt.Sprintf(`do $$ begin while pg_stat_file('%s', true) is null loop
			update accounts set balance = balance + 1 where n = (select 1 + (random() * 19999)::int);
			insert into transfers values (1);
			commit;
			if random() < 0.01 then checkpoint; end if;
		end loop; end $$`, stop))
	})
	var moments []string
	for range 3 {
		eventually(t, "it is busy", func() bool { return query("select count(*) > 0 from transfers") == "t" })
		db.awaitStreamed()
		moments = append(moments, time.Now().Format(time.RFC3339Nano))
	}
	check.OK(t, os.WriteFile(stop, nil, 0o644))
	done()

	for _, at := range moments {
		n.run("data", "restore", "db", "--at", at)
		check.Equal(t, "the tables agree", query("select count(*) > 0 and count(*) = (select sum(balance) from accounts) from transfers"), "t")
		check.Equal(t, "rows by the index", query("set enable_seqscan = off; select count(*) from accounts where n > 0"), "20000")
	}
	check.Equal(t, "recoveries", strings.Count(n.run("logs", "db", "--tail", "10000"), "automatic recovery in progress"), len(moments))
}

func TestBusyRollbackJournalDatabaseIsStreamedWithNoRequestLost(t *testing.T) {
	t.Parallel()
	settings := []string{replicated, pausesOften, `data.sync_every = "100ms"`, `env.JOURNAL_MODE = "delete"`, `env.SYNCHRONOUS = "off"`}
	for kind, deploy := range map[string]func(*testing.T) ledger{
		"process": func(t *testing.T) ledger { return startNode(t).ledger("blog", settings...) },
		"container": func(t *testing.T) ledger {
			n := startDockerNode(t)
			image := n.engine.Make(dockertest.Image{Programs: []string{ledgerApp}, Changes: []string{fmt.Sprintf("CMD [%q]", ledgerApp), "EXPOSE 3000"}})
			l := ledger{n.container("blog", append([]string{fmt.Sprintf("image = %q", image)}, settings...)...)}
			l.deploy()
			return l
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			l := deploy(t)
			// No gap between two writes is long enough to read a database of this size.
			served(t, l.node.send(http.MethodPost, l.host, "/pad?mb=20", nil))
			visitors := l.startStoring(4)
			visitors.once()
			l.awaitStreamed()
			l.awaitStreamed()
			then := time.Now().Format(time.RFC3339Nano)
			l.assertStoredOnce(visitors.stop())

			pulled := filepath.Join(l.node.Dir, "pulled")
			l.node.run("data", "pull", "blog", pulled, "--at", then)
			db := filepath.Join(pulled, "ledger.db")
			check.Equal(t, "its check", querySQL(t, db, "PRAGMA integrity_check"), "ok")
			check.Equal(t, "its mode", querySQL(t, db, "PRAGMA journal_mode"), "delete")
			check.Equal(t, "it has rows", querySQL(t, db, "SELECT count(*) > 0 FROM numbers"), "1")
		})
	}
}
