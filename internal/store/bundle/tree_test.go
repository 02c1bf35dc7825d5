package bundle

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/testkit/filetree"
)

var roomy = Limits{Bytes: 1 << 30, Files: 10_000}

type tree = filetree.Tree

func wantInvalid(t *testing.T, err error, want string) {
	t.Helper()
	if fault.KindOf(err) != fault.Invalid || err.Error() != want {
		t.Errorf("got  %v (kind %d)\nwant %s", err, fault.KindOf(err), want)
	}
}
