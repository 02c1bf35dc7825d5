package e2e

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestBinaryFromTheDebianPackageDoesTheMainJob(t *testing.T) {
	t.Parallel()
	dpkg, n := needProgram(t, "dpkg-deb"), newNode(t)
	run := func(dir, program string, args ...string) string {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir = dir
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, output)
		}
		return string(output)
	}
	run("..", "go", "run", "-race=false", "./packaging", "-binary", torporClient, "-version", "v1.2.3-rc.1", "-out", n.Dir)
	deb := "torpor_1.2.3-rc.1_" + runtime.GOARCH + ".deb"
	check.Contains(t, run(n.Dir, "sha256sum", "--check", "SHA256SUMS"), deb)
	check.Contains(t, run(n.Dir, dpkg, "--field", deb), "Version: 1.2.3~rc.1\n", "Architecture: "+runtime.GOARCH)
	for _, listing := range []string{run(n.Dir, dpkg, "--contents", deb), run(n.Dir, "tar", "-tf", "torpor_1.2.3-rc.1_linux_"+runtime.GOARCH+".tar.gz")} {
		check.Contains(t, listing, "/bin/torpor\n", "/man1/torpor.1.gz", "/man1/torpor-env-set.1.gz", "/completions/torpor", "/_torpor", "/torpor.fish")
	}

	run(n.Dir, dpkg, "--extract", deb, "root")
	n.Binary, n.Client = filepath.Join(n.Dir, "root/usr/bin/torpor"), ""
	n.start()
	a := n.deploy("blog", `sleep.idle = "100ms"`)
	a.awaitPhase(lifecycle.PhaseAsleep)
	a.assertServes("v1")
}
