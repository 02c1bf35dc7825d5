package e2e

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// standIn returns a project whose one dependency is a script in place of a tool
// that Debian lacks. It shows that the manifest suits the paths that the tool uses.
func (n *node) standIn(tool, script string) *app {
	n.t.Helper()
	needProgram(n.t, "npm")
	n.run("env", "set", "front", "npm_config_offline=true", quietNPM)
	return n.project("front", tree{
		"package.json":      fmt.Sprintf(`{"scripts": {"build": "%s build"}, "dependencies": {%[1]q: "file:tool"}}`, tool),
		"tool/package.json": fmt.Sprintf(`{"name": %q, "version": "1.0.0", "bin": "run"}`, tool),
		"tool/run":          "#!/bin/sh -e\n" + script,
	})
}

func TestNextLayoutCanWriteItsCacheAndHasItsAssetsServedWithNoWake(t *testing.T) {
	t.Parallel()
	needPython(t, "http.server")
	a := startNode(t).standIn("next", `
if [ "$1" = build ]; then mkdir -p .next/static; echo built > .next/static/a.js; exit; fi
mkdir -p .next/cache; echo cached > .next/cache/page
exec python3 -m http.server --directory .next/cache --bind "$3" "$5"
`)
	a.initAndDeploy("Next.js")
	check.Equal(t, "page", a.visit("/page").body, "cached\n")
	a.order("sleep")
	check.Equal(t, "asset", a.visit("/_next/static/a.js").body, "built\n")
	a.node.assertNothingRuns()
}

func TestViteLayoutIsBuiltAndServedWithItsPageForAnyRoute(t *testing.T) {
	t.Parallel()
	a := startNode(t).standIn("vite", "mkdir dist; echo built > dist/index.html\n")
	a.initAndDeploy("static site, built by Vite")
	check.Equal(t, "page", served(t, a.get("/some/route", browser...)).body, "built\n")
}
