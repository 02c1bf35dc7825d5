package human

import (
	"testing"
	"time"
)

func TestDurationHasAtMostTwoUnits(t *testing.T) {
	for d, want := range map[time.Duration]string{
		0: "0s", 4400 * time.Microsecond: "4ms", 1540 * time.Millisecond: "1.5s", 41 * time.Second: "41s",
		15 * time.Minute: "15m", 4*time.Minute + 59*time.Second: "4m59s", 125*time.Minute + 10*time.Second: "2h5m",
		24 * time.Hour: "24h", 73 * time.Hour: "3d1h",
	} {
		if got := Duration(d); got != want {
			t.Errorf("%v: got %s, want %s", d, got, want)
		}
	}
}

func TestPrintableKeepsTextAndEscapesWhatSteersATerminal(t *testing.T) {
	if got, want := Printable("ü\t'a'\n\x1b[2J\r\u009b\u202e\xff"), "ü\t'a'\n"+`\x1b[2J\r\u009b\u202e\xff`; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
