package auth_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/core/lifecycle"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

func TestTokenForSomeAppsKnowsOfNoOther(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		n.Deploy("shop")
		team := n.Bearer("team", "--app", "blog,wiki")
		check.Equal(t, "instances", team.Instances(), []name.Instance{"blog"})
		check.Lacks(t, team.Run("events"), "shop")
		for _, other := range []string{"shop", "absent"} {
			check.Contains(t, team.Exits(1, "status", other), "does not cover")
			check.Contains(t, team.Exits(1, "events", other), "does not cover")
		}
		a.Configure(`needs = ["shop"]`)
		check.Contains(t, team.Exits(1, "deploy", a.Dir), "would need shop")
		a.Deploy()
		team.Run("deploy", a.Dir)
	})
}

func TestTokenForPreviewsCannotTouchProduction(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		n.Run("env", "set", "blog", "KEY=production")
		gone := a.Add("gone")
		gone.Visit("/")
		kept := gone.DataDir()
		n.Run("rm", gone.Name)
		a.Add("acme")

		ci := n.Bearer("pull", "--app", "blog", "--previews")
		ci.Run("deploy", a.Dir, "--preview", "pr-1", "--seed", t.TempDir())
		ci.Run("env", "set", "blog", "--previews", "KEY=preview")
		check.Equal(t, "secret of the preview", ci.Run("exec", "blog/pr-1", "--", "printenv", "KEY"), "preview\n")
		check.Equal(t, "instances", ci.Instances(), []name.Instance{"blog/pr-1"})
		check.Equal(t, "releases", len(check.Decode[[]types.Release](t, ci.Run("releases", "blog", "--json"))), 1)
		check.Lacks(t, ci.Run("events"), "acme")

		for _, refused := range [][]string{
			{"deploy", a.Dir}, {"ship", a.Dir}, {"deploy", a.Dir, "--preview", "acme"}, {"promote", "blog", "v2"}, {"rollback", "blog"},
			{"env", "ls", "blog", "--reveal"}, {"env", "ls", "blog/acme"}, {"exec", "blog", "--", "true"}, {"logs", "blog/acme"}, {"stop", "blog"},
			{"rm", "blog/acme"}, {"instance", "add", "blog/new"}, {"instance", "set", "blog/pr-1", "--add-host", "www.test"},
		} {
			check.Contains(t, ci.Exits(1, refused...), "limited to previews")
		}
		ci.Expect(http.StatusForbidden, http.MethodPut, "/v1/apps/blog/previews/pr-1", `{"release": "v1"}`)
		ci.Run("rm", gone.Name, "--delete-data", "--yes", "--if-exists")
		check.Equal(t, "a removed tenant's data is kept", check.Exists(kept), true)
		ci.Run("rm", "blog/pr-1")
		check.Equal(t, "instances", n.Instances(), []name.Instance{"blog", "blog/acme"})
	})
}

func TestLimitedTokenTakesNoHostFromAnothersWildcard(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Deploy("shop", `hosts = ["*.shop.test"]`)
		a := n.Deploy("blog", `instance_host = "{instance}.shop.test"`)
		team, pull := n.Bearer("team", "--app", "blog"), n.Bearer("pull", "--app", "blog", "--previews")
		const refusal, blog = "this token does not cover", "/v1/apps/blog"

		check.Contains(t, pull.Exits(1, "deploy", a.Dir, "--preview", "www"), refusal)
		team.Expect(http.StatusForbidden, http.MethodPut, blog+"/instances/www", "")
		team.Expect(http.StatusForbidden, http.MethodPatch, blog+"/instances/-", `{"add_hosts": ["*.eu.shop.test"]}`)
		team.Expect(http.StatusForbidden, http.MethodPost, blog+"/instances", `{"rows": [{"instance": "blog/www"}]}`)
		a.Configure(`hosts = ["www.shop.test"]`)
		check.Contains(t, team.Exits(1, "deploy", a.Dir), refusal)
		team.Expect(http.StatusOK, http.MethodPost, blog+"/releases", fakenode.Packed(t, a.Dir))
		team.Expect(http.StatusForbidden, http.MethodPut, blog+"/channels/stable", `{"release": "v2"}`)
		team.Expect(http.StatusForbidden, http.MethodPost, blog+"/channels/stable/rollback", `{"release": "v2"}`)

		a.Configure(`hosts = ["www.shop.test"]`, `instance_host = "{instance}.blog.test"`)
		check.Contains(t, pull.Exits(1, "deploy", a.Dir, "--preview", "pr-1"), "cannot change instance_host")
		a.Deploy()
		pull.Run("deploy", a.Dir, "--preview", "pr-1")
		team.Expect(http.StatusOK, http.MethodPatch, blog+"/instances/-", `{"add_hosts": ["free.test"]}`)
	})
}

func TestPreviewLearnsNothingOfARemovedNamesake(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog")
		a.Add("acme").Visit("/reset/secret")
		check.Contains(t, n.Bearer("owner").Expect(http.StatusOK, http.MethodGet, "/v1/apps/blog/instances/acme/history", ""), "/reset/secret")
		n.Run("rm", "blog/acme", "--delete-data", "--yes")
		a.Preview("acme", "--no-wake")
		pull := n.Bearer("pull", "--app", "blog", "--previews")
		check.Lacks(t, pull.Expect(http.StatusOK, http.MethodGet, "/v1/apps/blog/instances/acme/history", ""), "secret")
		for _, target := range []string{"/v1/events", "/v1/apps/blog/instances/acme/why"} {
			check.Lacks(t, pull.Expect(http.StatusOK, http.MethodGet, target, ""), "secret")
		}
	})
}

func TestViewerSeesNoNameOrPathOfAOnceTimer(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Deploy("blog", `sleep.idle = "24h"`)
		c, viewer := a.Caller(), n.Bearer("watcher", "--role", "viewer")
		a.Order("sleep")
		c.SetOnce("sesame-now", time.Now(), "/tick")
		a.AwaitEvent(lifecycle.Woke, 2)
		a.Visit("/")
		c.SetOnce("sesame-later", time.Now().Add(time.Hour), "/sesame")
		for _, command := range [][]string{{"events"}, {"status", "blog"}, {"why", "blog"}, {"schedule", "ls", "blog"}} {
			command = append(command, "--json")
			check.Contains(t, n.Run(command...), "sesame")
			check.Lacks(t, viewer.Run(command...), "sesame")
		}
		check.Contains(t, viewer.Run("status", "blog", "--json"), `"public_listeners": null`)
	})
}

func TestViewerCannotFillTheEventsWithSignIns(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		viewer := n.Bearer("guest", "--role", "viewer")
		form := url.Values{"secret": {viewer.Secret}}.Encode()
		for minutes := 1; minutes <= 2; minutes++ {
			for range 5 {
				r := viewer.Send(http.MethodPost, "node", "/console/sign-in", form, "Content-Type", "application/x-www-form-urlencoded")
				check.Equal(t, "status", r.Status, http.StatusSeeOther)
			}
			check.Equal(t, "events", strings.Count(n.Run("events", "--json"), `"sign-in"`), minutes)
			time.Sleep(time.Minute + time.Second)
		}
	})
}
