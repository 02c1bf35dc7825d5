package manifest_test

import "testing"

func TestAppThatIsAskedBeforeItSleepsDoesNotNap(t *testing.T) {
	for setting, naps := range map[string]bool{
		"": true, `sleep.idle = "never"`: true, `sleep.idle = "1s"`: false, `sleep.idle_command = "true"`: false, `sleep.next_due = "/due"`: false,
	} {
		if m, err := parse(server + "sleep.nap = '1s'\n" + setting); err != nil || m.Naps() != naps {
			t.Errorf("with %q: want a nap to be %t, and no error; got %v", setting, naps, err)
		}
	}
}
