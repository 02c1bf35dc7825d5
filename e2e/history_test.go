package e2e

import (
	"fmt"
	"net"
	"net/url"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestSleeperWithAWorkerThatAlwaysRunsStillSaves(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	a := n.deploy("blog", `worker = [{ name = "bot", command = ["sleep", "600"], always = true }]`)
	var s types.Savings
	eventually(t, "both have been measured", func() bool {
		s = check.Decode[types.Savings](t, n.run("savings", "--json"))
		return s.Apps[0].EachBytes != nil && *s.Apps[0].EachBytes > 4<<20
	})
	a.order("sleep")
	s = check.Decode[types.Savings](t, n.run("savings", "--json"))
	check.Equal(t, "running, and always on", []int64{int64(s.Apps[0].Running), s.AlwaysOnBytes}, []int64{0, *s.Apps[0].EachBytes})
}

func TestConsoleOnLoopbackHasANameThatNoAppShares(t *testing.T) {
	t.Parallel()
	var hosts [2]string
	for i := range hosts {
		n := startNode(t, "--api", "127.0.0.1:0")
		_, port, err := net.SplitHostPort(apiAddress.FindStringSubmatch(n.Output())[1])
		check.OK(t, err)
		link, err := url.Parse(strings.TrimSpace(n.run("console")))
		check.OK(t, err)
		check.Contains(t, link.Host, fmt.Sprint(".localhost:", port))
		hosts[i] = link.Hostname()
	}
	check.Equal(t, "two nodes have one name", hosts[0] == hosts[1], false)
}
