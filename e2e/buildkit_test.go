package e2e

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// builtApp returns an app whose Dockerfile has the given lines after its FROM.
func (n dockerNode) builtApp(appName, lines string, settings ...string) *app {
	n.t.Helper()
	a := n.container(appName, append([]string{`dockerfile = "Dockerfile"`}, settings...)...)
	check.Write(n.t, a.dir, "Dockerfile", "# syntax=docker/dockerfile:1\nFROM "+n.image+" AS live\n"+lines)
	return a
}

// printed returns what a script prints when it runs beside an instance.
func (a *app) printed(script string) string {
	a.t.Helper()
	return strings.TrimSpace(a.node.run("exec", a.name, "--", "/bin/sh", "-c", script))
}

func TestBuildHasHeredocsArgumentsATargetAndDockersContext(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	a := n.builtApp("blog", `ARG API TARGETOS
RUN <<EOF
echo "$API on $TARGETOS" > /made
EOF
COPY --link . /src
FROM live AS dev
RUN exit 1
`, `build_target = "live"`, `build_args = ["API=a b=c"]`)
	a.writeAll(tree{".env": "A=1", ".git/HEAD": "", ".gitignore": "word\n", "word": "old", "unwanted": "", ".dockerignore": "unwanted\nDockerfile\n*.toml\n"})
	sameTime := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	check.OK(t, os.Chtimes(filepath.Join(a.dir, "word"), sameTime, sameTime))
	check.Contains(t, n.exits(0, "deploy", a.dir), "the Dockerfile can copy .env, .git into the image")
	check.Equal(t, "the heredoc's file", a.printed("cat /made"), "a b=c on linux")
	check.Equal(t, "the context", a.printed("cd /src; echo .[a-z]* *"), ".dockerignore .env .git .gitignore word")
	inRelease, err := filepath.Glob(filepath.Join(n.State(), "apps/blog/releases/*/.[eg][ni][vt]"))
	check.OK(t, err)
	check.Equal(t, "the release's .env and .git", len(inRelease), 0)

	a.writeAll(tree{"word": "new"})
	check.OK(t, os.Chtimes(filepath.Join(a.dir, "word"), sameTime, sameTime))
	check.Contains(t, n.exits(0, "deploy", a.dir), "#2 CACHED")
	check.Equal(t, "a file of the same size and time", a.printed("cat /src/word"), "new")
}

func TestBuildSecretIsInNoLayerAndPreviewsHaveTheirOwn(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	const live, forPreviews = "live-secret-value", "other"
	a := n.builtApp("blog", "RUN --mount=type=secret,id=npm,required value=$(cat /run/secrets/npm); echo ${#value} > /length\n"+
		"RUN --mount=type=secret,id=UNLISTED test ! -e /run/secrets/UNLISTED\n", `build_secrets = ["npm=TOKEN"]`)
	check.Contains(t, n.exits(2, "deploy", a.dir), "torpor env set blog TOKEN=VALUE", "nothing was changed")
	n.run("env", "set", "blog", "TOKEN="+live, "UNLISTED=x")
	check.Lacks(t, n.exits(0, "deploy", a.dir), live)
	check.Equal(t, "the secret's length", a.printed("cat /length"), fmt.Sprint(len(live)))

	saved, err := n.engine.ImageSave(t.Context(), n.engine.Tags(n.id()))
	check.OK(t, err)
	layersAndHistory, err := io.ReadAll(saved)
	check.OK(t, err)
	check.OK(t, saved.Close())
	check.Equal(t, "the image has the RUN", strings.Contains(string(layersAndHistory), "/run/secrets/npm"), true)
	check.Equal(t, "the image has the secret", strings.Contains(string(layersAndHistory), live), false)

	check.Contains(t, n.exits(2, "deploy", a.dir, "--preview", "pr-1"), "torpor env set blog --previews TOKEN=VALUE")
	n.run("env", "set", "blog", "--previews", "TOKEN="+forPreviews)
	a.deploy("--preview", "pr-1")
	check.Equal(t, "the length in the preview", a.instance("pr-1").printed("cat /length"), fmt.Sprint(len(forPreviews)))
}

func TestCacheMountsLastAndAreApartForPreviewsAndOtherApps(t *testing.T) {
	t.Parallel()
	n := startDockerNode(t)
	// The node's ID lets the cleanup find the cache mounts.
	lines := "ARG WORD\nRUN --mount=type=cache,target=/cache echo $WORD >> /cache/words; cat /cache/words > /seen # " + n.id() + "\n"
	build := func(appName, word string, flags ...string) *app {
		t.Helper()
		a := n.builtApp(appName, lines, fmt.Sprintf(`build_args = ["WORD=%s", "BUILDKIT_CACHE_MOUNT_NS=all", "BUILDKIT_SANDBOX_HOSTNAME=all"]`, word))
		a.deploy(flags...)
		return a
	}
	const words = "echo $(cat /seen)"
	build("blog", "one")
	build("blog", "poison", "--preview", "pr-1")
	check.Equal(t, "a preview", build("blog", "two", "--preview", "pr-1").instance("pr-1").printed(words), "poison two")
	check.Equal(t, "the same step in production", build("blog", "two").printed(words), "one two")
	check.Equal(t, "the same step in another app", build("shop", "two").printed(words), "two")
}
