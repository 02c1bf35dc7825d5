package manifest_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const alice = "alice:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="

func manifestWith(t *testing.T, lines ...string) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Parse(manifest.File, []byte("name = 'blog'\ncommand = 'x'\n"+strings.Join(lines, "\n")))
	check.OK(t, err)
	return m
}

// typedValues has a value for every setting, as it may be typed and as it is then stored.
var typedValues = map[manifest.Setting][2]string{
	"sleep.idle":          {"90s", `"1m30s"`},
	"sleep.nap":           {`'1s'`, `"1s"`},
	"sleep.hibernate":     {" 1m\r", `"1m"`},
	"sleep.max_frozen":    {"1h", `"1h"`},
	"sleep.streams":       {"keep", `"keep"`},
	"sleep.working":       {"ignore", `"ignore"`},
	"sleep.ignore":        {`{ path = "/a", body = "<\"b\">\n\u007f" }`, `[{ path = "/a", status = 200, body = "<\"b\">\n\u007f" }]`},
	"sleep.ignore_sets":   {"scanners, monitors", `["scanners", "monitors"]`},
	"sleep.warm":          {"Mon,Wed 08:00-18:00", `["Mon,Wed 08:00-18:00"]`},
	"sleep.idle_command":  {`test ! -e "$DATA_DIR/busy"`, `"test ! -e \"$DATA_DIR/busy\""`},
	"sleep.next_due":      {"/due", `"/due"`},
	"wake.max_wait":       {"5s", `"5s"`},
	"wake.page_after":     {"0s", `"0s"`},
	"access.basic_auth":   {alice, `["` + alice + `"]`},
	"access.allow":        {"10.0.0.1,10.1.0.0/16", `["10.0.0.1/32", "10.1.0.0/16"]`},
	"access.deny":         {`["::1"]`, `["::1/128"]`},
	"access.rate":         {"{per_second=0.5}", `{ per_second = 0.5, burst = 1 }`},
	"access.forward_auth": {"https://auth.example/verify?a=1", `{ url = "https://auth.example/verify?a=1", timeout = "10s" }`},
	"access.except":       {`{method="options"}`, `[{ method = "OPTIONS" }]`},
	"limits.memory":       {"1GiB", `"1GiB"`},
	"limits.cpu":          {"2", "2"},
	"limits.pids":         {"100", "100"},
	"data.replicate":      {"true", "true"},
	"database.attached":   {"db, cache", `["db", "cache"]`},
}

func TestEverySettingMeansWhatItDoesInAManifest(t *testing.T) {
	check.Equal(t, "the number of settings", len(manifest.Settings), len(typedValues))
	for _, key := range manifest.Settings {
		value, err := key.ParseValue(typedValues[key][0])
		check.OK(t, err)
		check.Equal(t, string(key), string(value), typedValues[key][1])
		configured := manifestWith(t).With(manifest.Layers{App: manifest.Layer{key: value}})
		check.Equal(t, "a manifest with "+string(key), configured.Manifest, manifestWith(t, string(key)+" = "+string(value)))
	}
}

func TestBadSettingIsRefusedWithItsCause(t *testing.T) {
	for assignment, want := range map[string]string{
		"sleep.idle":                          "has no =",
		"sleep.idle=":                         "has no value",
		"sleep.idle=5":                        "has no unit",
		"sleep.idle=1ms":                      "use 100ms to 24h",
		"sleep.idle=none":                     `cannot be none: give a value, such as its default, "15m"`,
		"sleep.idle=\"5m\"\ncommand = 'rm'":   "is not one value",
		"sleep.idle=\"5m\"\nsleep.nap = '1s'": "is not one value",
		"sleep.idel=5m":                       "did you mean sleep.idle?",
		"idle=5m":                             "did you mean sleep.idle?",
		"command=rm":                          "cannot be set without a deploy",
		"data.durable=true":                   "cannot be set without a deploy",
		"access.rate.burst=5":                 "set as a whole",
		"access.allow=[]":                     "is empty",
		"access.allow=everybody":              "is not an address",
		"access.basic_auth=alice:secret":      "access.basic_auth",
		"access.forward_auth=auth.example":    "write an address such as",
		"access.forward_auth=http://a:b@c/":   "has a user name or a password",
		`access.except={ path = "/*" }`:       "matches everything",
		"sleep.ignore_sets=bots":              `use "scanners", "monitors" or "crawlers"`,
		"limits.cpu=half":                     "a number",
		"data.replicate=yes":                  "true or false",
		"sleep.next_due=/\xff":                "not UTF-8",

		`access.forward_auth={ url = "http://a/", copy_headers = ["host"] }`: "the node sets itself",
	} {
		key, typed, _, err := manifest.CutAssignment(assignment)
		if err == nil {
			_, err = key.ParseValue(typed)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", assignment, err, want)
		}
	}
}

func TestEachLayerWinsOverThoseBelowIt(t *testing.T) {
	// The file gives max_wait its default value, which must hold against the node's default even once it has been stored.
	stored, err := json.Marshal(manifestWith(t, `sleep = { idle = "1h", nap = "1m", hibernate = "2m" }`, `wake.max_wait = "60s"`, `limits.pids = 9`))
	check.OK(t, err)
	m := check.Decode[*manifest.Manifest](t, string(stored))
	configured := m.With(manifest.Layers{
		Node:     manifest.Layer{"sleep.idle": `"2h"`, "wake.max_wait": `"1s"`, "wake.page_after": `"3s"`},
		App:      manifest.Layer{"sleep.nap": `"4s"`, "sleep.hibernate": `"5s"`},
		Instance: manifest.Layer{"sleep.hibernate": `"6s"`, "limits.pids": manifest.None},
	})
	for key, want := range map[manifest.Setting]string{
		"sleep.max_frozen": `default "10m"`, "wake.page_after": `node "3s"`, "sleep.idle": `manifest "1h"`, "wake.max_wait": `manifest "1m"`,
		"sleep.nap": `app "4s"`, "sleep.hibernate": `instance "6s"`, "limits.pids": "instance none",
	} {
		check.Equal(t, string(key), string(configured.Source(key))+" "+string(configured.Value(key)), want)
	}
	check.Equal(t, "the manifest's own value", m.Value("sleep.nap"), `"1m"`)
}

func TestNodesIgnoreSetsAddToThoseOfAManifest(t *testing.T) {
	node := manifest.Layer{"sleep.ignore_sets": `["monitors", "scanners"]`}
	for _, c := range []struct {
		own  string
		app  manifest.Layer
		want string
	}{
		{`["scanners"]`, nil, `node ["scanners", "monitors"]`},
		{`["scanners", "monitors"]`, nil, `manifest ["scanners", "monitors"]`},
		{`[]`, nil, "manifest none"},
		{`["scanners"]`, manifest.Layer{"sleep.ignore_sets": `["crawlers"]`}, `app ["crawlers"]`},
	} {
		configured := manifestWith(t, "sleep.ignore_sets = "+c.own).With(manifest.Layers{Node: node, App: c.app})
		check.Equal(t, c.own, string(configured.Source("sleep.ignore_sets"))+" "+string(configured.Value("sleep.ignore_sets")), c.want)
	}
}

func TestValueThatAnAppCannotTakeIsPassedOverAlone(t *testing.T) {
	worker := manifestWith(t, `listen = "none"`)
	configured := worker.With(manifest.Layers{Node: manifest.Layer{
		"access.basic_auth": `["` + alice + `"]`, "sleep.ignore_sets": `["scanners"]`, "from.the.future": "1",
		"sleep.idle": `"1m"`, "data.replicate": "true",
	}})
	var passedOver []manifest.Setting
	for _, conflict := range configured.Conflicts {
		passedOver = append(passedOver, conflict.Setting)
	}
	check.Equal(t, "the conflicts", passedOver, []manifest.Setting{"access.basic_auth", "from.the.future", "sleep.ignore_sets"})
	check.Equal(t, "data.replicate", configured.Data.Replicate, true)
	check.Equal(t, "the idle window of an app that nothing could wake", configured.Sleep.Idle, manifest.Never)
}

func TestAddingToAListKeepsItsItemsOnce(t *testing.T) {
	const sets manifest.Setting = "sleep.ignore_sets"
	value, err := sets.Extend(manifest.None, "monitors")
	check.OK(t, err)
	value, err = sets.Extend(value, "crawlers,monitors")
	check.OK(t, err)
	check.Equal(t, "the list", value, `["monitors", "crawlers"]`)
	if _, err := manifest.Setting("sleep.idle").Extend(`"1m"`, "2m"); err == nil {
		t.Error("a duration was added to")
	}
}

func TestShownPasswordsHaveNoHash(t *testing.T) {
	check.Equal(t, "the value", manifest.Setting("access.basic_auth").Shown(`["`+alice+`"]`), `["alice:********"]`)
}
