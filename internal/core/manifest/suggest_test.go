package manifest_test

import (
	"net/url"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

func sleepWith(t *testing.T, rule string) manifest.Sleep {
	t.Helper()
	m, err := parse(server + "sleep.ignore = [" + rule + "]")
	if err != nil {
		t.Fatalf("%s: %v", rule, err)
	}
	return m.Sleep
}

func TestSuggestedRuleStopsItsAgentAndNoBrowser(t *testing.T) {
	const browser = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36"
	for agent, want := range map[string]string{
		"curl/8.5.0":       "curl",
		"Uptime-Kuma/1.23": "Uptime-Kuma",
		"Mozilla/5.0 (compatible; Googlebot/2.1; +http://example.com/bot.html)":      "Googlebot",
		"Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko) Safari/537.36 Somebot/1": "Somebot",
		"Mozilla/4.0 (compatible; MSIE 8.0)":                                         "",
		browser:                                                                      "",
	} {
		got := manifest.AgentName(agent)
		rule := manifest.Sleep{}.RuleForAgent(got)
		if got != want || (rule == "") != (want == "") {
			t.Errorf("%s: got %q with the rule %q, want %q", agent, got, rule, want)
		} else if sleep := sleepWith(t, rule); rule != "" && (sleep.Ignores("/", agent) == nil || sleep.Ignores("/", browser) != nil || sleep.RuleForAgent(got) != "") {
			t.Errorf("%s does not stop %s alone, or is suggested twice", rule, agent)
		}
	}
}

func TestSuggestedRuleStopsItsPathOrThereIsNone(t *testing.T) {
	for path, suggested := range map[string]bool{
		"/healthz": true, "/caf\u00e9 menu": true, "/<b>'": true,
		`/" }, { path = "/*`: false, "/": false, "/a*": false, "/a/../b": false, "/line\nbreak": false, "/\xff": false,
	} {
		rule := manifest.Sleep{}.RuleForPath((&url.URL{Path: path}).EscapedPath())
		if sleep := sleepWith(t, rule); (sleep.Ignores(path, "") != nil) != suggested || sleep.Ignores("/other", "") != nil {
			t.Errorf("%q: got the rule %q", path, rule)
		}
	}
	if sleepWith(t, manifest.Sleep{}.RuleForPath("/long...")).Ignores("/longer", "") == nil {
		t.Error("a path that was cut short is not matched")
	}
}

func TestNoRuleIsSuggestedForAnAgentThatPosesAsPartOfABrowsers(t *testing.T) {
	for _, agent := range []string{"Mozilla", "Mozilla/5.0 (compatible; Windows NT 10.0; x)", "Opera/9.80 (Android; Opera Mini/8)", "a", "140.0"} {
		if rule := (manifest.Sleep{}).RuleForAgent(manifest.AgentName(agent)); rule != "" {
			t.Errorf("%s: got the rule %s", agent, rule)
		}
	}
}
