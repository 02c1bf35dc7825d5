package manifest

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"
	"testing"
)

const (
	guarded = "name = 'app'\ncommand = 'x'\n"
	ann     = "ann:{SHA}5en6G6MezRroT3XKqkdPOmY/BfQ="
)

func TestAccessRulesAreReadAndSurviveStorage(t *testing.T) {
	m, err := Parse(File, []byte(guarded+`[access]
basic_auth = ["`+ann+`\n"]
allow = ["203.0.113.7/24", " 2001:DB8::1"]
deny = ["203.0.113.9"]
rate.per_second = 2.5`))
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(m)
	var stored Manifest
	if err := json.Unmarshal(text, &stored); err != nil || !reflect.DeepEqual(stored.Access, m.Access) || m.Access.Rate.Burst != 3 {
		t.Fatalf("got %+v, %v from %+v", stored.Access, err, m.Access)
	}
	for client, want := range map[string]bool{
		"203.0.113.1": true, "::ffff:203.0.113.1": true, "2001:db8::1": true,
		"203.0.113.9": false, "203.0.114.1": false, "2001:db8::2": false, "unknown": false,
	} {
		if address, _ := netip.ParseAddr(client); m.Access.Admits(address) != want {
			t.Errorf("%s: want admitted to be %v", client, want)
		}
	}
}

func TestBadAccessRuleOrPageIsRefusedWithItsLine(t *testing.T) {
	for line, want := range map[string]string{
		`access.allow = []`:                                     "is empty",
		`access.basic_auth = []`:                                "is empty",
		`access.allow = "10.0.0.0/8"`:                           "square brackets",
		`access.allow = ["10.0.0.0/33"]`:                        "not an address or a range",
		`access.deny = ["example.com"]`:                         "not an address or a range",
		`access.deny = ["::ffff:10.0.0.1"]`:                     "as IPv4",
		`access.deny = [10]`:                                    "in quotes",
		`access.basic_auth = ["ann:secret"]`:                    "htpasswd -nB",
		`access.basic_auth = ["` + ann + `", "` + ann + `"]`:    "twice",
		`access.rate = {}`:                                      "per_second is 0",
		`access.rate = { per_second = nan }`:                    "per_second",
		`access.rate = { per_second = 1, burst = 0 }`:           "burst is 0",
		`access.rate.per_second = 1` + "\npublic = false":       "takes none",
		`pages.waking = "../up.html"`:                           "pages.waking",
		`pages.error = ".env"`:                                  "may be served",
		`pages.refused = "db/a.html"` + "\ndata.keep = ['db/']": "data.keep",
	} {
		_, err := Parse(File, []byte(guarded+line))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), ":3:") {
			t.Errorf("%s: got %v, want %q on line 3", line, err, want)
		}
	}
}
