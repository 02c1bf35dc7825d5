package manifest_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

var sleep = manifest.Sleep{Ignore: []manifest.Ignore{
	{Path: "/healthz", Body: "exact"},
	{Path: "/wp-*", Body: "prefix"},
	{Path: "*.php", Body: "suffix"},
	{Path: "/a*ab*b", Body: "middle"},
	{Path: "/feed", UserAgent: "bot", Body: "both"},
	{UserAgent: "Uptime", Body: "agent"},
}}

func TestTheFirstMatchingRuleIgnoresARequest(t *testing.T) {
	for _, tt := range []struct{ path, userAgent, want string }{
		{"/healthz", "", "exact"},
		{"/healthz/", "", ""},
		{"/Healthz", "", ""},
		{"/wp-", "", "prefix"},
		{"/wp-admin/x.php", "Uptime", "prefix"},
		{"/x/y.php", "", "suffix"},
		{"/x.php5", "", ""},
		{"/aabb", "", "middle"},
		{"/aab", "", ""},
		{"/feed", "GoogleBot", "both"},
		{"/feed", "Firefox", ""},
		{"/", "GoogleBot", ""},
		{"/", "Mozilla (uptimerobot)", "agent"},
		{"/wp-x/../admin", "", ""},
		{"/wp-x/..", "Uptime", "agent"},
		{"/wp-..x", "", "prefix"},
	} {
		var got string
		if rule := sleep.Ignores(tt.path, tt.userAgent); rule != nil {
			got = rule.Body
		}
		if got != tt.want {
			t.Errorf("%s from %q: got rule %q, want %q", tt.path, tt.userAgent, got, tt.want)
		}
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(10, func() { sleep.Ignores("/wp-x/../y.php", "Mozilla UPTIME") }); n != 0 {
		t.Errorf("got %v allocations, want 0", n)
	}
}
