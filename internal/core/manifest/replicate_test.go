package manifest_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestPlacementLabelsAreRead(t *testing.T) {
	m, err := parse(server + "[placement.labels]\ndisk = 'ssd'\n'example.com/zone' = 'b'")
	if want := (manifest.Labels{"disk": "ssd", "example.com/zone": "b"}); err != nil || !maps.Equal(m.Placement.Labels, want) {
		t.Errorf("got %v, %v; want %v", m, err, want)
	}
}

func TestReplicationAndPlacementThatMakeNoSenseAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"data = { replicate = false, durable = true }":                                "cannot go with data.replicate = false",
		"data.durable = true\nmount = [{ source = '/srv' }]":                          "read_only",
		"data = { replicate = false, failover = true }":                               "cannot go with data.replicate = false",
		"data.park_after = '1h'":                                                      "needs data.replicate",
		"placement.labels = ['ssd']":                                                  "a table",
		"placement.labels = { disk = 1 }":                                             "text in quotes",
		"placement.labels = { disk = 'a b' }":                                         "KEY=VALUE",
		"placement.lables = { disk = 'ssd' }":                                         "labels",
		"deploy = { on_failure = 'restore', snapshot = false }":                       "needs the snapshot",
		"data = { replicate = true, failover = true }\nmount = [{ source = '/srv' }]": "read_only",
	} {
		if _, err := parse(server + settings); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func TestFailoverImpliesDurableWhichImpliesReplication(t *testing.T) {
	for data, want := range map[string][2]bool{
		"replicate = true":                                   {true, false},
		"durable = true":                                     {true, true},
		"durable = false":                                    {false, false},
		"failover = true":                                    {true, true},
		"failover = true, durable = false":                   {true, false},
		"replicate = true, failover = true":                  {true, true},
		"replicate = true, failover = true, durable = false": {true, false},
	} {
		parsed, err := manifest.Parse(manifest.File, []byte("name = 'blog'\ncommand = 'serve'\ndata = { "+data+" }"))
		check.OK(t, err)
		text, err := json.Marshal(parsed)
		check.OK(t, err)
		stored := check.Decode[manifest.Manifest](t, string(text))
		check.Equal(t, data, [2]bool{stored.Data.Replicate, stored.Data.IsDurable()}, want)
	}
}
