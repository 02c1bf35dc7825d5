package workspace

import "testing"

func TestUIDsComeFromWhatTheUserNamespaceMaps(t *testing.T) {
	for uidMap, want := range map[string]idRange{
		"         0          0 4294967295\n": idRanges[0],
		"0 1000 1\n1 100000 65536\n":         idRanges[1],
		"0 1000 1\n":                         {},
	} {
		if got := usableRange(uidMap); got != want {
			t.Errorf("%q: got %v, want %v", uidMap, got, want)
		}
	}
}
