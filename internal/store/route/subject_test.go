package route

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
)

func TestSubjectsComeOnlyFromClaims(t *testing.T) {
	table := &Table{site: Site{Domain: "apps.test", APIHost: "api.test"}, owners: map[name.Host]name.Instance{
		"blog.apps.test": "blog", "acme.blog.apps.test": "blog/acme", "www.blog.test": "blog", "*.sites.test": "sites", "apps.test": "home",
	}}
	for host, want := range map[name.Host][2]name.Host{ // without wildcards, and with
		"blog.apps.test":      {"blog.apps.test", "*.apps.test"},
		"acme.blog.apps.test": {"acme.blog.apps.test", "*.blog.apps.test"},
		"apps.test":           {"apps.test", "apps.test"},
		"www.blog.test":       {"www.blog.test", "www.blog.test"},
		"api.test":            {"api.test", "api.test"},
		"any.sites.test":      {"", "*.sites.test"},
		"a.b.sites.test":      {},
		"other.apps.test":     {},
	} {
		for i, wildcards := range []bool{false, true} {
			got, wanted := table.SubjectFor(host, wildcards)
			if wanted != (want[i] != "") || wanted && got != want[i] || table.NeedsSubject(got, wildcards) != wanted {
				t.Errorf("%s, wildcards %v: got %q, %v; want %q", host, wildcards, got, wanted, want[i])
			}
		}
	}
	if table.NeedsSubject("*.gone.apps.test", true) || table.NeedsSubject("*.sites.test", false) {
		t.Error("a wildcard is needed that no host has, or that cannot be had")
	}
}
