package e2e

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/runtime/runner/docker/dockertest"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
)

// reaches fails the test unless a command of the app's gets an answer from an address, or none, as wanted.
func (a *app) reaches(address string, want bool) {
	a.t.Helper()
	const timedOut = 28
	status, limit := timedOut, "0.3"
	if want {
		status, limit = 0, "30"
	}
	a.node.exits(status, "exec", a.name, "--", needProgram(a.t, "curl"), "-s", "--noproxy", "*", "--connect-timeout", limit, "http://"+address)
}

func (a *app) ownAddress() string { return "127.0.0.1:" + a.environment()["PORT"] }

func TestOnlyAppsThatNeedAnotherReachItsPortOrTheNodesRouteToIt(t *testing.T) {
	t.Parallel()
	require.Root(t)
	n := startNode(t)
	require.Part(t, n.Cgroup() != "", "cgroups")
	api := n.deploy("api", "public = false")
	web, neighbour := n.deploy("web", `needs = ["api"]`), n.deploy("neighbour", `network = "host"`)
	address := web.addressOf("API")
	for _, replace := range []func(){func() {}, func() { n.run("upgrade") }, func() { n.kill(); n.start() }} {
		replace()
		web.reaches(address, true)
		neighbour.reaches(address, false)
		neighbour.reaches(web.ownAddress(), false)
	}
	api.reaches(neighbour.ownAddress(), true)
	web.reaches(web.ownAddress(), true)
	check.Contains(t, n.diagnosis("reach", "--http", n.Addr), "ok: ")
}

func TestContainersAndProcessesAreKeptFromEachOther(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	require.Part(t, n.Cgroup() != "", "cgroups")
	image := fmt.Sprintf("image = %q", n.engine.Make(dockertest.Image{
		Programs: []string{needProgram(t, "curl"), testApp}, Changes: []string{fmt.Sprintf("CMD [%q]", testApp)},
	}))
	api := n.deploy("api")
	web, neighbour := n.container("web", image, `needs = ["api"]`), n.container("neighbour", image, `listen = "none"`)
	web.deploy()
	var own string
	for _, c := range n.engine.Containers(n.id()) {
		for _, endpoint := range c.NetworkSettings.Networks {
			own = endpoint.IPAddress.String() + ":8080"
		}
	}
	neighbour.deploy()
	web.reaches(web.addressOf("API"), true)
	neighbour.reaches(web.addressOf("API"), false)
	web.reaches(own, true)
	api.reaches(own, false)
}
