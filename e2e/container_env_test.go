package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// ownVariables returns a container's values for the variables that many images give a meaning of their own.
func (n dockerNode) ownVariables(instance string) string {
	const script = `echo ${DATA_DIR-unset} ${HOST-unset} ${PORT-unset} ${API_PORT-unset} $TORPOR_DATA_DIR ${TORPOR_API_HOST:+api} $PWD`
	return strings.TrimSpace(n.run("exec", instance, "--", "/bin/sh", "-c", script))
}

func TestImageKeepsItsOwnVariablesAndNoDeployHidesItsData(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	image := n.engine.Make(dockertest.Image{Programs: []string{"/bin/sh", "/bin/sleep"}, Changes: []string{"ENV HOST=db"}})
	settings := []string{fmt.Sprintf("image = %q", image), `command = ["/bin/sleep", "600"]`, `listen = "none"`, `working_dir = "/tmp"`}
	a := n.app("board", settings...)
	a.deploy()
	n.run("env", "set", "board", "PORT=5432")
	check.Equal(t, "with no mount", n.ownVariables("board"), "/data db 5432 unset /data /tmp")
	n.run("exec", "board", "--", "/bin/sh", "-c", "echo row >$DATA_DIR/db")

	n.deploy("api")
	settings = append(settings, `mount = [{ source = "files", target = "/files" }]`, `needs = ["api"]`)
	a.configure(settings...)
	check.Contains(t, n.exits(1, "deploy", a.dir), "board has data in /data", `env.DATA_DIR = "/data"`, "nothing was changed")
	a.deploy("--channel", "canary")
	check.Contains(t, n.exits(1, "promote", "board", "v2"), "board has data in /data")
	check.Contains(t, n.exits(1, "instance", "set", "board", "--channel", "canary"), "board has data in /data")
	withVolume := n.engine.Make(dockertest.Image{Programs: []string{"/bin/sh", "/bin/sleep"}, Changes: []string{"VOLUME /data"}})
	a.configure(append([]string{fmt.Sprintf("image = %q", withVolume)}, settings[1:4]...)...)
	check.Contains(t, n.exits(1, "deploy", a.dir), "board has data in /data")
	a.configure(append(settings, `env.DATA_DIR = "/data"`)...)
	a.deploy()
	n.run("exec", "board", "--", "/bin/sh", "-c", "test -s $DATA_DIR/db")

	n.app("fresh", settings...).deploy()
	check.Equal(t, "with a mount", n.ownVariables("fresh"), "unset db unset unset /data api /tmp")
}

func TestComposeBuildsTheStageAndArgumentsThatItNames(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	dockerfile := "FROM " + n.image + " AS live\nARG API=unset\nENV STAGE=live API=$API\nFROM live AS dev\nENV STAGE=development\n"
	project := n.project("store", tree{
		"compose.yaml": `services: {web: {build: {context: ., target: live, args: {API: api.example.test}}, ports: ["3000:3000"],
			environment: {PORT: 3000, DATA_DIR: /tmp}}}`,
		"Dockerfile": dockerfile + "RUN <<EOF\ntrue\n",
	})
	check.Contains(t, n.exits(2, "compose", project.dir), "Dockerfile, line 6: unterminated heredoc", "Nothing was deployed")
	check.Write(t, project.dir, "Dockerfile", dockerfile)
	n.Try("", "compose", project.dir, "--timeout", "1ms") // The test need not wait for the release to settle.
	check.Equal(t, "built", n.run("exec", "store-web", "--", "/bin/sh", "-c", "echo $STAGE $API ${HOST-unset}"), "live api.example.test unset\n")
}

func TestSecretThatOnlyAContainerMayHaveIsNotGivenToAProcess(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.run("env", "set", "blog", "SOCKET=/elsewhere")
	a := n.app("blog")
	check.Contains(t, n.exits(0, "deploy", a.dir), "the secret SOCKET is not used")
	check.Equal(t, "SOCKET", a.variable("SOCKET"), "")
}
