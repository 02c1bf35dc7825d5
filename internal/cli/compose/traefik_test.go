package compose

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const owner = "owner:{SHA}W6ph5Mm5Pz8GgiULbPgzG37mj9g="

// labelled returns a project whose service web has labels, each of which is given without "traefik.http.".
func labelled(labels ...string) string {
	yaml := "services:\n  auth: {image: i, ports: ['9091'], container_name: sso}\n  web:\n    image: i\n    labels:\n"
	for _, label := range labels {
		yaml += fmt.Sprintf("      - %q\n", "traefik.http."+strings.ReplaceAll(label, "$", "$$"))
	}
	return yaml
}

func TestRulesBecomeHostsAndPaths(t *testing.T) {
	for rule, want := range map[string]string{
		"Host(`A.test`)":           "[a.test] []",
		"Host(`a.test`, `b.test`)": "[a.test b.test] []",
		"Host(`a.test`) && (PathPrefix(`/x/`) || PathPrefix(`/y`))": "[a.test/x a.test/y] [/x /x/* /y /y/*]",
		"Host(`a.test`) || Host(`b.test`) && PathPrefix(`/x`)":      "[a.test b.test/x] []",
		"Host(`a.test`) && Path(`/x`)":                              "[a.test/x] [/x]",
		"PathPrefix(`/x`)":                                          "[] [/x /x/*]",
		"Path(`/`)":                                                 "[] [/]",
	} {
		m := mustConvert(t, Options{}, labelled("routers.r.rule="+rule)).service("web").Manifest
		check.Equal(t, rule, fmt.Sprint(m.Hosts, m.Paths), want)
	}
}

func TestRouterThatRedirectsToHTTPSIsKeptIfItServesToo(t *testing.T) {
	for label, want := range map[string]string{
		"entrypoints=web":           "[a.test/api]",
		"entrypoints=web-insecure":  "[a.test/api]",
		"entrypoints=web,websecure": "[a.test/api a.test]",
		"tls.certresolver=le":       "[a.test/api a.test]",
		"priority=1":                "site.entrypoints: is not set",
	} {
		plan, err := convert(t, Options{}, labelled("routers.api.rule=Host(`a.test`) && PathPrefix(`/api`)",
			"routers.site.rule=Host(`a.test`)", "routers.site.middlewares=up", "routers.site."+label, "middlewares.up.redirectscheme.scheme=https"))
		if err != nil {
			contains(t, err.Error(), want)
			continue
		}
		check.Equal(t, label, fmt.Sprint(plan.service("web").Manifest.Hosts), want)
	}
}

func TestMiddlewaresBecomeAccessRulesAndRedirects(t *testing.T) {
	m := mustConvert(t, Options{Domain: "apps.test"}, labelled(
		"services.s.loadbalancer.server.port=81",
		"routers.plain.rule=Host(`a.test`)", "routers.plain.entrypoints=web", "routers.plain.middlewares=https",
		"routers.r.rule=Host(`a.test`) || Host(`www.a.test`)", "routers.r.entryPoints=websecure", "routers.r.tls.certresolver=le",
		"routers.r.middlewares=www,Safe@docker",
		"middlewares.https.redirectscheme.scheme=https",
		`middlewares.www.redirectregex.regex=^https?://www\.(.+)`, "middlewares.www.redirectregex.replacement=https://${1}",
		"middlewares.safe.chain.middlewares=auth,lan,slow,sso,zip",
		"middlewares.auth.basicAuth.users="+owner,
		"middlewares.lan.ipallowlist.sourcerange=192.0.2.0/24, 198.51.100.7",
		"middlewares.slow.ratelimit.average=120", "middlewares.slow.ratelimit.period=1m", "middlewares.slow.ratelimit.burst=9",
		"middlewares.sso.forwardauth.address=http://sso:9091/api/verify", "middlewares.sso.forwardauth.authResponseHeaders=Remote-User",
		"middlewares.zip.compress=true",
	)).service("web").Manifest
	check.Equal(t, "port", m.Port, 81)
	check.Equal(t, "hosts", m.Hosts, []name.Route{"a.test"})
	check.Equal(t, "redirects", m.Redirects, []manifest.Redirect{{From: "www.a.test", To: "https://a.test", Status: 302}})
	check.Equal(t, "users", fmt.Sprint(m.Access.BasicAuth), "["+owner+"]")
	check.Equal(t, "addresses", m.Access.Allow, manifest.Networks{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.7/32")})
	check.Equal(t, "rate", m.Access.Rate, manifest.Rate{PerSecond: 2, Burst: 9})
	check.Equal(t, "auth server", m.Access.ForwardAuth.URL, "http://shop-auth.apps.test/api/verify")
	check.Equal(t, "its headers", m.Access.ForwardAuth.CopyHeaders, []string{"Remote-User"})
}

func TestNoLabelThatProtectsARouteIsDropped(t *testing.T) {
	const rule, uses = "routers.r.rule=Host(`a.test`)", "routers.r.middlewares=m"
	for want, labels := range map[string][]string{
		"middlewares.auth@file":  {rule, "routers.r.middlewares=auth@file"},
		"m.basicauth.usersfile":  {rule, uses, "middlewares.m.basicauth.usersfile=/users"},
		"m.basicauth.users":      {rule, uses, "middlewares.m.basicauth.users="},
		"m.digestauth":           {rule, uses, "middlewares.m.digestauth.users=a:b:c"},
		"m.headers":              {rule, uses, "middlewares.m.headers.stsseconds=1"},
		"ipstrategy.depth":       {rule, uses, "middlewares.m.ipallowlist.sourcerange=192.0.2.1", "middlewares.m.ipallowlist.ipstrategy.depth=1"},
		"two of this kind":       {rule, uses + ",m", "middlewares.m.ipallowlist.sourcerange=192.0.2.1"},
		"elsewhere:9091 is not":  {rule, uses, "middlewares.m.forwardauth.address=http://elsewhere:9091/"},
		"has itself in it":       {rule, uses, "middlewares.m.chain.middlewares=m"},
		"a.test differs":         {rule, uses, "middlewares.m.stripprefix.prefixes=/x"},
		"matches none":           {rule, uses, "middlewares.m.redirectregex.regex=/admin", "middlewares.m.redirectregex.replacement=/"},
		"may be private":         {rule, "routers.r.entrypoints=lan"},
		"r.tls.options":          {rule, "routers.r.tls.options=mutual@file"},
		`"ClientIP"`:             {rule + " && ClientIP(`192.0.2.1`)"},
		`"!"`:                    {rule + " && !PathPrefix(`/admin`)"},
		"is other@docker, which": {rule, "routers.r.service=other@docker"},
		"access rules on all of": {rule, "routers.s.rule=Host(`a.test`) && PathPrefix(`/admin`)", "routers.s.middlewares=tls,m",
			"middlewares.tls.redirectscheme.scheme=https", "middlewares.m.basicauth.users=" + owner},
		"different rules of one kind": {rule, uses, "routers.s.rule=Host(`b.test`)", "routers.s.middlewares=n",
			"middlewares.m.ipallowlist.sourcerange=192.0.2.0/24", "middlewares.n.ipallowlist.sourcerange=192.0.2.1"},
		"not a rule":               {rule + ")"},
		"same paths on all":        {rule + " || Host(`b.test`) && Path(`/x`)"},
		"same access rules on all": {rule, "routers.s.rule=Host(`a.test`) && PathPrefix(`/admin`)", "routers.s.middlewares=m", "middlewares.m.basicauth.users=" + owner},
	} {
		_, err := convert(t, Options{}, labelled(labels...))
		contains(t, fmt.Sprint(err), want)
	}
}

func TestTraefikItselfIsLeftOutOnlyIfItProtectsNothing(t *testing.T) {
	project := func(keys string) string {
		return `services: {web: {image: i, labels: ["traefik.http.routers.r.rule=Host(\"a.test\")"]}, ` +
			`proxy: {image: "traefik:v3", volumes: ["/run/docker.sock:/s"], ` + keys + `}}`
	}
	for keys, want := range map[string]string{
		`ports: ["192.0.2.1:443:443"]`:            "proxy: ports",
		`ports: ["127.0.0.1:80:80", "8080:8080"]`: "proxy: ports",
		`ports: ["80:80", "127.0.0.1:81:81"], command: "--entrypoints.web.address=:80 --entrypoints.https.address=:81"`: "proxy: ports",
		`network_mode: host, command: "--entryPoints.web.address=127.0.0.1:80"`:                                         "proxy: ports",
		`ports: ["80:80"], command: --configFile=/config/t.yml`:                                                         "proxy: config",
		`ports: ["80:80"], labels: [traefik.http.routers.x.service=web]`:                                                "proxy: config",
	} {
		_, err := convert(t, Options{}, project(keys))
		contains(t, fmt.Sprint(err), want)
	}
	plan := mustConvert(t, Options{}, project(`ports: ["80:80", "127.0.0.1:8080:8080"], command: --providers.docker.exposedByDefault=false`))
	check.Equal(t, "services", len(plan.Apps), 1)
	check.Equal(t, "a service that is not enabled has hosts", plan.Apps[0].Manifest.HasHosts(), false)
}
