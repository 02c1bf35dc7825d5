package process

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/runtime/runner"
	"github.com/torpor-host/torpor/internal/runtime/runner/runnertest"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

func TestUserWithNoAccountHasANameThatOnlyItSees(t *testing.T) {
	require.Root(t)
	s := runnertest.New(t, opener(false))
	for dir := filepath.Dir(s.Runner.(*Runner).dir); dir != os.TempDir(); dir = filepath.Dir(dir) {
		s.Check(os.Chmod(dir, 0o711))
	}
	spec := s.Spec("id -un; id -gn; echo ~torpor-blog; id -un 0; echo named >/dev/stderr; test -w /etc/passwd || echo fixed", "")
	spec.User, spec.UserName = &runner.User{UID: 54321, GID: 54322}, "torpor-blog"
	spec.Env = append(spec.Env, "HOME=/data/home")
	var said []string
	_, err := runner.Run(t.Context(), s.Runner, spec, func(_ time.Time, lines []string) { said = append(said, lines...) })
	if want := []string{"torpor-blog", "torpor-blog", "/data/home", "root", "named", "fixed"}; err != nil || !slices.Equal(said, want) {
		t.Errorf("got %q (%v), want %q", said, err, want)
	}
	if _, err := user.Lookup("torpor-blog"); !errors.Is(err, user.UnknownUserError("torpor-blog")) {
		t.Errorf("the machine knows the name too: %v", err)
	}
}
