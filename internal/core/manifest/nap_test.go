package manifest_test

import (
	"strings"
	"testing"
)

func TestAppThatIsAskedBeforeItSleepsDoesNotNap(t *testing.T) {
	for setting, naps := range map[string]bool{
		"": true, `sleep.idle = "never"`: true, `sleep.idle = "1s"`: false, `sleep.idle_command = "true"`: false, `sleep.next_due = "/due"`: false,
	} {
		if m, err := parse(server + "sleep.nap = '1s'\n" + setting); err != nil || m.Naps() != naps {
			t.Errorf("with %q: want a nap to be %t, and no error; got %v", setting, naps, err)
		}
	}
}

func TestSettingAboutHibernationThatHasNoEffectIsExplained(t *testing.T) {
	for setting, want := range map[string]string{
		"sleep = { hibernate = '1m', streams = 'keep' }":      "",
		"sleep = { hibernate = '1h' }":                        "sleep.hibernate (1h) has no effect: the app sleeps first",
		"sleep = { hibernate = '1m', idle_command = 'true' }": "sleep.hibernate has no effect: an app with sleep.idle_command",
		"sleep = { hibernate = '1m', nap = '5m' }":            "sleep.nap (5m) has no effect: the app hibernates first",
		"sleep = { streams = 'keep' }":                        `sleep.streams = "keep" has no effect`,
	} {
		m, err := parse(server + setting)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(m.Warnings(), "\n"); !strings.HasPrefix(got, want) || (got == "") != (want == "") || m.Hibernates() != (want == "" || m.Naps()) {
			t.Errorf("with %s: got %q, want %q", setting, got, want)
		}
	}
}
