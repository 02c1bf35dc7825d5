package e2e

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// beside runs a command in the app's source directory. It must end with the status.
func (a *app) beside(status int, command string) string {
	a.t.Helper()
	cmd := a.node.Command(a.t.Context(), strings.Fields(command)...)
	cmd.Dir = a.dir
	output, err := cmd.CombinedOutput()
	if _, ran := errors.AsType[*exec.ExitError](err); err != nil && !ran || cmd.ProcessState.ExitCode() != status {
		a.t.Fatalf("torpor %s: got %v, want exit status %d\n%s", command, err, status, output)
	}
	return string(output)
}

func TestBesideAManifestCommandsNeedNoName(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startNode(t)
	n.deploy("shop")
	a := n.deploy("blog")
	a.deploy()
	check.Write(t, a.dir, ".env", "IMPORTED=1\n")
	snapshot := a.snapshot()
	for _, step := range [][2]string{
		{"status", "blog"}, {"status shop", "shop"}, {"releases", "v2"}, {"logs -n 0", ""},
		{"rollback v1", "blog v1 is deployed"}, {"promote v2", "blog v2 is deployed"},
		{"exec -- printenv TORPOR_INSTANCE", "blog\n"}, {"exec shop -- printenv TORPOR_INSTANCE", "shop\n"}, {"exec shop printenv TORPOR_INSTANCE", "shop\n"},
		{"sleep", "blog is asleep"}, {"env set lower=1 KEY=2", "for blog"}, {"env set shop KEY=3", "for shop"}, {"env import .env", "for blog"},
		{"env unset KEY lower", "2 variables for blog"}, {"env ls", "IMPORTED"},
		{"config set sleep.idle=77m", "settings of blog"}, {"config ls", "1h17m"},
		{"data ls", snapshot}, {"instance set --add-host blog.test", "blog.test"}, {"data restore " + snapshot, "blog has its data"},
	} {
		check.Contains(t, a.beside(0, step[0]), step[1])
	}
	for _, command := range []string{"rm", "app rm", "promote", "exec", "exec shop --", "data push blog"} {
		check.Contains(t, a.beside(2, command), "an argument is missing")
	}
	check.Contains(t, a.beside(2, "status blog shop"), "too many arguments")

	check.Write(t, a.dir, "torpor.toml", "title = 'blog'")
	check.Contains(t, a.beside(2, "status"), "torpor.toml:1", "give the app's name")
	a.beside(0, "status blog")
}
