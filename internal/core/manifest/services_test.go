package manifest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func TestBadPortsNeedsAndScalesAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"tcp = [{ port = 0 }]":                                   "tcp.port is 0",
		"tcp = [{ port = 65536 }]":                               "tcp.port is 65536",
		"tcp = [{}, {}]":                                         "$PORT can name only one",
		"tcp = [{}]\nlisten = 'port'":                            "$PORT can name only one",
		"tcp = [{ port = 22 }, { port = 22 }]":                   "22 is used twice",
		"tcp = [{ publish = 'example.com:22' }]":                 "write an address and a port",
		"tcp = [{ publish = ':0' }]":                             "write an address and a port",
		"tcp = [{ publish = '9' }, { port = 8, publish = '9' }]": "127.0.0.1:9 is used twice",
		"tcp = [{ port = 22, publish = ':22' }]":                 "the app itself listens",
		"ready.check = 'http'\ntcp = [{}]":                       "with no HTTP",
		"tcp = [" + numbered("{ port = 1%d },", 101) + "]":       "keep at most 100",
		"needs = ['blog']":                                       "a cycle",
		"needs = ['db', 'db']":                                   "has db twice",
		"needs = ['db', { app = 'pg', as = 'db' }]":              "has db twice",
		"needs = ['Not a name']":                                 "needs",
		"needs = [{ shared = true }]":                            "needs",
		"needs = 'db'":                                           "needs",
		"needs = [" + numbered("'db%d',", 21) + "]":              "keep at most 20",
		"hosts = ['a.example']\npublic = false":                  "no use with public = false",
		"static = [{ dir = 'a' }]\npublic = false":               "no use with public = false",
		"scale.min = 0":                                          "scale.min is 0",
		"scale.min = 11":                                         "scale.min is 11",
		"scale = { min = 3, max = 2 }":                           "scale.max is 2",
		"scale.target = 0":                                       "above 0",
		"scale.target = nan":                                     "above 0",
		"scale.target = '1'":                                     "a number without quotes",
		"scale.tolerance = 1":                                    "a fraction",
		"scale.metric = 'disk'":                                  `"rps"`,
		"scale.interval = '1ms'":                                 "scale.interval",
		"scale.max = 2\ndeploy.migrate = 'x'":                    "remove [scale] or deploy.migrate",
		"limits.memory = 256":                                    `a size in quotes, such as "256MiB"`,
		"scale.max = 2\ndata.keep = ['db']":                      "swaps by hold",
		"scale.max = 2\nport = 80":                               "cannot share port 80",
		"scale.max = 2\nlisten = 'none'":                         "no HTTP server",
		"scale.max = 2\n[handshake]":                             "the handshake is with one server",
	} {
		if _, err := parse(minimal + settings); err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "torpor.toml:3: ") {
			t.Errorf("%s: got %v, want %q on line 3", settings, err, want)
		}
	}
}

func TestFirstPortDecidesWhetherItServesHTTPAndHowItIsChecked(t *testing.T) {
	for settings, want := range map[string]manifest.Check{
		"tcp = [{}]": manifest.CheckTCP, "tcp = [{ port = 22 }]": manifest.CheckHTTP, "tcp = [{ port = 22 }]\nlisten = 'none'": manifest.CheckTCP,
		"tcp = [{ port = 5432 }]": manifest.CheckPostgres, "tcp = [{ port = 6379 }]": manifest.CheckRedis,
	} {
		m, err := parse(minimal + settings)
		if err != nil || m.Ready.Check != want || m.Serves() != (want == manifest.CheckHTTP) || !m.Holds() || m.Sleep.Idle == manifest.Never {
			t.Errorf("%s: got %+v, %v; want the check %q", settings, m, err, want)
		}
	}
}

func TestDatabaseIsKnownByItsCommand(t *testing.T) {
	for command, want := range map[string]manifest.Check{
		`'exec /usr/bin/postgres -p $PORT'`: manifest.CheckPostgres, `['redis-server']`: manifest.CheckRedis,
		`"test -d $DATA_DIR/pg || initdb\nexec postgres -p $PORT"`: manifest.CheckPostgres,
	} {
		if m, err := parse("name = 'db'\ntcp = [{}]\ncommand = " + command); err != nil || m.Ready.Check != want {
			t.Errorf("%s: got %+v, %v; want the check %q", command, m, err, want)
		}
	}
}

func TestPublishedAddressIsLoopbackUnlessItSaysOtherwise(t *testing.T) {
	for given, want := range map[string]string{"22": "127.0.0.1:22", "localhost:22": "127.0.0.1:22", ":22": "0.0.0.0:22", "[::1]:22": "[::1]:22"} {
		if m, err := parse(minimal + "[[tcp]]\npublish = '" + given + "'"); err != nil || m.TCP[0].Publish != want {
			t.Errorf("%s: got %+v, %v; want %s", given, m, err, want)
		}
	}
}

func TestNeedIsANameOrATable(t *testing.T) {
	m, err := parse(minimal + "needs = ['my-db', { app = 'cache', shared = true, as = '2nd' }]")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, need := range m.Needs {
		got = append(got, need.Prefix(), string(need.For("blog/acme")))
	}
	if want := []string{"MY_DB_", "my-db/acme", "_2ND_", "cache"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
