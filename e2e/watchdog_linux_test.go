package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

const wsgiApp = `
import time
def application(environ, start_response):
    time.sleep(1000 * ("hang" in environ["PATH_INFO"]))
    start_response("200 OK", [])
    return [b"ok"]
`

const fpmConfig = `[global]
error_log = syslog
[www]
listen = 127.0.0.1:${PORT}
pm = static
pm.max_children = 2
request_terminate_timeout = 2
`

// watchdog is a server whose parent process kills workers that have been silent.
type watchdog struct {
	needs, settings string
	frozenFor       time.Duration // longer than its timeout
	killsHung       bool
}

var watchdogs = map[string]watchdog{
	"gunicorn": {"/usr/bin/gunicorn", `command = "exec gunicorn --workers 2 --timeout 8 --bind $HOST:$PORT app"`, 9 * time.Second, true},
	"uWSGI": {"/usr/lib/uwsgi/plugins/python3_plugin.so", `command = "exec uwsgi-core --plugin python3 --master --die-on-term --processes 2 --harakiri 8 --http-socket $HOST:$PORT --wsgi-file app.py"`,
		9 * time.Second, true},
	"Puma":    {"/usr/bin/puma", `command = "exec puma --config puma.rb --bind tcp://$HOST:$PORT"`, 32 * time.Second, false},
	"PHP-FPM": {"/usr/sbin/php-fpm*", "command = 'exec /usr/sbin/php-fpm* --nodaemonize --force-stderr --fpm-config fpm.conf'\nready.check = 'tcp'", 4 * time.Second, false},
}

func TestServersLoseNoWorkerToAFreezeThatOutlastsTheirTimeout(t *testing.T) {
	t.Parallel()
	for title, c := range watchdogs {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			serverLosesNoWorker(t, c, lifecycle.PhaseNapping)
		})
	}
}

func serverLosesNoWorker(t *testing.T, c watchdog, rest lifecycle.Phase) {
	require.Slow(t)
	found, _ := filepath.Glob(c.needs) // The pattern is valid.
	require.Part(t, found != nil, c.needs)
	setting := `sleep.nap = "1s"`
	if rest == lifecycle.PhaseHibernating {
		setting = `sleep.hibernate = "1s"`
	}
	n := startNode(t)
	a := n.app("server", c.settings, setting)
	a.writeAll(tree{
		"app.py": wsgiApp, "fpm.conf": fpmConfig, "config.ru": `run ->(_) { [200, {}, ["ok"]] }`,
		"puma.rb": "workers 2\nworker_check_interval 1\nworker_timeout 30\n",
	})
	a.deploy()
	processes := func() []int { return slices.Sorted(slices.Values(rig.ProcessesIn(n.State()))) }
	eventually(t, "it has both workers", func() bool { return len(processes()) == 3 })
	a.awaitPhase(rest)
	before := processes()
	time.Sleep(c.frozenFor)
	a.order("wake")
	a.awaitEvent(lifecycle.Napped, len(a.eventsOf(lifecycle.Thawed))+len(a.eventsOf(lifecycle.PagedIn))+1)
	check.Equal(t, "the processes", processes(), before)

	if c.killsHung {
		answered(t, a.get("/hang"), http.StatusBadGateway, "upstream")
	}
}
