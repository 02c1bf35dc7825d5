package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/git"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/require"
	"github.com/torpor-host/torpor/internal/testkit/rig"
)

// checkout is an app's source under git.
type checkout struct {
	*app
	remote string // the address that it pushes to, with the token
}

func (b bearer) gitRemote(appName string) string {
	return strings.Replace(b.url, "://", "://git:"+b.secret+"@", 1) + "/" + appName + ".git"
}

// checkout commits an app's source on the branch main.
func (b bearer) checkout(appName string, settings ...string) checkout {
	b.node.t.Helper()
	require.Part(b.node.t, git.IsInstalled(), "git")
	c := checkout{app: b.node.app(appName, settings...), remote: b.gitRemote(appName)}
	c.git("init", "--initial-branch=main")
	c.commit("Begin")
	return c
}

func (c checkout) tryGit(args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(c.t.Context(), waitTimeout)
	defer cancel()
	output, err := rig.Git(ctx, c.dir, args...).CombinedOutput()
	return string(output), err
}

func (c checkout) git(args ...string) string {
	c.t.Helper()
	output, err := c.tryGit(args...)
	if err != nil {
		c.t.Fatalf("git %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

// commit commits every change, and returns the commit's ID.
func (c checkout) commit(message string) string {
	c.t.Helper()
	c.git("add", "--all")
	c.git("commit", "--allow-empty", "--message", message)
	return strings.TrimSpace(c.git("rev-parse", "HEAD"))
}

func (c checkout) push(args ...string) string {
	c.t.Helper()
	return c.git(append([]string{"push", c.remote}, args...)...)
}

// failsToPush makes a push on which git must fail, and returns what git printed.
func (c checkout) failsToPush(args ...string) string {
	c.t.Helper()
	output, err := c.tryGit(append([]string{"push", c.remote}, args...)...)
	if err == nil {
		c.t.Fatalf("git push %s succeeded:\n%s", strings.Join(args, " "), output)
	}
	return output
}

func (c checkout) as(b bearer) checkout {
	c.remote = b.gitRemote(c.name)
	return c
}

func (c checkout) writeNoise(file string, size int) {
	c.t.Helper()
	noise := make([]byte, size)
	_, _ = rand.Read(noise) // It never fails.
	check.Write(c.t, c.dir, file, string(noise))
}

func (a *app) latestRelease() types.Release {
	a.t.Helper()
	all := check.Decode[[]types.Release](a.t, a.node.run("releases", a.name, "--json"))
	return all[len(all)-1]
}

func (a *app) repositories() string { return filepath.Join(a.node.State(), "apps", a.name, "git") }

func TestPushDeploysItsCommitAndAFailedDeployFailsThePush(t *testing.T) {
	t.Parallel()
	quick(t)
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog", `build = "echo building; echo accept; ls -A"`)
	c.writeAll(tree{".env": "KEY=1", ".torporignore": "notes\n", "notes": "", "exported": "", ".gitattributes": "exported export-ignore\n"})
	id := c.commit("Say \x1b[2J$(touch run) <b>hello</b>\n\nAt length.")
	check.Write(t, c.dir, "uncommitted", "")
	output := c.push("main")
	check.Contains(t, output, "remote:   | building", "| exported", "left out .env, notes", "remote: blog v1 is deployed at http://blog.localhost", "[new branch]")
	check.Lacks(t, output, "uncommitted")
	check.Lacks(t, output, "\x1b")
	c.assertServes("v1")
	made := *c.latestRelease().Commit
	check.Equal(t, "commit", []string{made.ID, made.Branch, made.Author, made.Message},
		[]string{id, "main", rig.GitAuthor, `Say \x1b[2J$(touch run) <b>hello</b>` + "\n\nAt length."})
	check.Equal(t, "changes", n.changes()[1:], []string{"token ci: ship blog", "token ci: promote blog"})

	c.configure(`build = "echo no compiler; exit 1"`)
	c.commit("Break the build")
	check.Contains(t, c.failsToPush("main"), "no compiler", "the build failed", "[remote rejected]")
	c.configure(`command = "echo no good; exit 1"`)
	c.commit("Break the server")
	check.Contains(t, c.failsToPush("main"), "no good", "v1 is serving", "so the push of main is refused")
	c.assertServes("v1")
	c.configure()
	c.commit("Mend it")
	check.Contains(t, c.push("main"), "blog v3 is deployed", id[:7]+"..")

	n.run("app", "rm", "blog")
	check.Equal(t, "the repository exists", check.Exists(c.repositories()), false)
}

func TestBranchBecomesAPreviewUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	c.push("main")
	c.add("acme")
	check.Contains(t, c.push("main:feature/Login"), "preview blog/feature-login has v2")
	c.instance("feature-login").assertServes("v2")
	c.assertServes("v1")
	check.Contains(t, c.failsToPush("main:feature-login"), "belongs to the branch feature/Login")
	check.Contains(t, c.push(":refs/heads/feature-login"), "has no preview to remove")
	check.Contains(t, c.failsToPush("main:acme"), "is not a preview")
	check.Contains(t, c.push(":refs/heads/acme"), "has no preview to remove")

	n.run("rm", "blog/feature-login")
	check.Contains(t, c.push("main:feature/Login"), "preview blog/feature-login has")
	check.Contains(t, c.push("--delete", "feature/Login"), "removed the preview blog/feature-login")
	check.Contains(t, c.failsToPush("--delete", "main"), "torpor app rm blog")
	check.Contains(t, c.failsToPush("main:master"), "deployed from main")
	check.Equal(t, "instances", n.instances(), []name.Instance{"blog", "blog/acme"})

	const odd = "$(touch${IFS}run)`id`;<b>'\""
	check.Contains(t, c.push("main:refs/heads/"+odd), "preview blog/touch-ifs-run-id-b has")
	check.Equal(t, "branch", c.latestRelease().Commit.Branch, odd)

	c.git("tag", "--annotate", "--message", "First", "v1.0")
	check.Contains(t, c.failsToPush("v1.0"), "is not a branch")
	c.commit("Go on")
	check.Contains(t, c.push("--follow-tags", "main"), "is deployed", "[new tag]")
}

func TestPushNeedsATokenThatCoversItsTarget(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	ci := n.bearer("ci")
	c := ci.checkout("blog")
	c.push("main")
	c.commit("Change it")
	forged := ci
	forged.secret += "A"
	check.Contains(t, c.as(forged).failsToPush("main"), "as the password", "Authentication failed")
	check.Contains(t, c.as(n.bearer("looker", "--role", "viewer")).failsToPush("main"), "needs the role deployer")
	shop := n.bearer("shop", "--app", "shop")
	check.Contains(t, c.as(shop).failsToPush("main"), "does not cover the app blog")
	check.Contains(t, checkout{app: c.app, remote: shop.gitRemote("shop")}.failsToPush("main"), "names the app blog, and this remote is for shop")
	check.Equal(t, "the refused app has a directory", check.Exists(filepath.Join(n.State(), "apps", "shop")), false)

	pulls := c.as(n.bearer("pulls", "--previews"))
	check.Contains(t, pulls.failsToPush("main"), "limited to previews")
	c.add("acme")
	check.Contains(t, pulls.failsToPush("main:acme"), "limited to previews")
	pulls.push("main:pr-1")
	pulls.push("--delete", "pr-1")
	check.Contains(t, n.run("events"), "blog/pr-1: token pulls removed the preview with its branch")
	c.assertServes("v1")

	output, _ := c.tryGit("ls-remote", c.remote) // The output says that it failed.
	check.Contains(t, output, "only takes pushes")
	r, err := http.Get(strings.TrimSuffix(c.remote, "/blog.git") + "/v1/instances")
	check.OK(t, err)
	check.OK(t, r.Body.Close())
	check.Equal(t, "status of another call with a password", r.StatusCode, http.StatusUnauthorized)
}

func TestPushSaysWhatItCannotDeploy(t *testing.T) {
	t.Parallel()
	n := startAPINode(t, "--max-bundle", "2MiB", "--max-bundle-files", "10")
	c := n.bearer("ci").checkout("blog")
	first := c.commit("Deploy")
	c.push("main")
	refuses := func(want string, change func()) {
		t.Helper()
		change()
		c.commit("Change it")
		check.Contains(t, c.failsToPush("main"), want)
		c.git("reset", "--hard", first)
	}
	refuses("the push is over the limit of 2", func() { c.writeNoise("film", 24<<20) })
	refuses("the commit's files pass the limit of 2", func() { check.Write(t, c.dir, "zeros", strings.Repeat("0", 3<<20)) })
	refuses("more than 10 files", func() { check.Write(t, c.dir, strings.Repeat("a/", 10)+"file", "") })
	refuses("has no torpor.toml", func() { c.git("rm", "torpor.toml") })
	refuses("torpor.toml:1", func() { check.Write(t, c.dir, "torpor.toml", "title = 1") })
	refuses("is an absolute path", func() { check.OK(t, os.Symlink(filepath.Join(n.Dir, "serve.log"), filepath.Join(c.dir, "link"))) })
	pointer := "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 12345\n"
	refuses(`"art/logo.png" is in Git LFS`, func() { check.Write(t, c.dir, "art/logo.png", pointer) })
	addSubmodule := func() {
		check.OK(t, os.MkdirAll(filepath.Join(c.dir, "theme"), 0o755))
		c.git("update-index", "--add", "--cacheinfo", "160000,"+first+",theme")
	}
	refuses(`"theme" is a submodule`, addSubmodule)
	check.Equal(t, "releases", c.releases(), []string{"v1"})

	addSubmodule()
	c.writeAll(tree{"art/logo.png": pointer, ".torporignore": "theme\nart\n"})
	c.commit("Do without them")
	check.Contains(t, c.push("main"), "v2 is deployed")
}

func TestPushWithADockerfileGoesByDockerignore(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	c.writeAll(tree{
		"torpor.toml": "name = 'blog'\ndockerfile = 'Dockerfile'\nneeds = ['absent']\n", // The need ends the deploy before its build.
		"Dockerfile":  "FROM scratch\n", ".torporignore": "logo.png\n",
		"logo.png": "version https://git-lfs.github.com/spec/v1\noid sha256:" + strings.Repeat("a", 64) + "\nsize 12345\n",
	})
	c.commit("Add a logo")
	check.Contains(t, c.failsToPush("main"), `"logo.png" is in Git LFS`, "name it in .dockerignore")
	c.writeAll(tree{".torporignore": "", ".dockerignore": "logo.png\n"})
	c.commit("Do without it")
	check.Contains(t, c.failsToPush("main"), "left out logo.png", "blog needs absent")
}

func TestPushReadsNoFileOutsideItsCommit(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	outside := check.Write(t, n.Dir, "outside", "sesame")
	c.writeAll(tree{"torpor.toml": "name = 'blog'\ndockerfile = 'Dockerfile'\n", "Dockerfile": "FROM scratch\n"})
	first := c.commit("Add a Dockerfile")
	for _, file := range []string{"torpor.toml", "Dockerfile", ".dockerignore", "Dockerfile.dockerignore", ".torporignore"} {
		for target, want := range map[string]string{outside: "is an absolute path", "../outside": "leads out of the app's directory"} {
			c.writeAll(tree{".dockerignore": "*\n", ".torporignore": "*\n"}) // A link is refused even if it would be left out.
			check.OK(t, os.RemoveAll(filepath.Join(c.dir, file)))
			check.OK(t, os.Symlink(target, filepath.Join(c.dir, file)))
			c.commit("Link " + file)
			output := c.failsToPush("main")
			check.Contains(t, output, want)
			check.Lacks(t, output, "sesame")
			c.git("reset", "--hard", first)
		}
	}
	check.Write(t, c.dir, "torpor.toml", "name = 'blog'\ndockerfile = '../outside'\n")
	c.commit("Name a Dockerfile outside")
	check.Contains(t, c.failsToPush("main"), "leaves its directory")
}

func TestMasterIsRefusedThoughTheRepositoryLacksMain(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	c.git("branch", "master")
	c.configure(`build = "exit 1"`)
	c.commit("Break the build")
	check.Contains(t, c.failsToPush("--all"), "the build failed", "deployed from main")
	c.configure()
	c.commit("Mend it")
	c.push("main")
	check.OK(t, os.RemoveAll(c.repositories()))
	check.Contains(t, c.failsToPush("master"), "deployed from main")
	check.Equal(t, "releases", c.releases(), []string{"v1"})
}

func TestPreviewWhoseFirstPushFailedGoesWithItsBranch(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	c.push("main")
	c.configure(`command = "exit 1"`)
	c.commit("Break the server")
	check.Contains(t, c.failsToPush("main:fix"), "push --delete refs/heads/fix")
	check.Contains(t, c.push("--delete", "refs/heads/fix"), "removed the preview blog/fix")
	check.Equal(t, "instances", n.instances(), []name.Instance{"blog"})
}

func TestRepositoryStaysWithinTheLimit(t *testing.T) {
	t.Parallel()
	n := startAPINode(t, "--max-bundle", "4MiB")
	c := n.bearer("ci").checkout("blog")
	for round := range 4 {
		c.writeNoise("film", 1500<<10)
		c.commit("Replace the film")
		if round == 3 { // The history is now too large for a push, but a shallow clone has none.
			check.Contains(t, c.failsToPush("main"), "A shallow clone")
			shallow := filepath.Join(n.Dir, "shallow")
			c.git("clone", "--depth=1", "file://"+c.dir, shallow)
			c.dir = shallow
			c.configure(`build = "exit 1"`)
			c.commit("Break the build")
			check.Contains(t, c.failsToPush("main"), "the build failed")
			c.git("reset", "--hard", "HEAD^")
		}
		check.Contains(t, c.push("main"), fmt.Sprintf("v%d is deployed", round+1))
		packs, _ := filepath.Glob(filepath.Join(c.repositories(), "app", "objects", "pack", "*.pack"))
		check.Equal(t, "packs", len(packs), []int{1, 2, 0, 2}[round])
	}
	c.commit("Go on from the shallow clone")
	check.Contains(t, c.push("main"), "v5 is deployed")
}

// slowBuild is a build that says when it has begun, and lasts while the switch "building" is on.
const slowBuild = `build = "touch $CACHE_DIR/begun; while [ -e $SWITCHES/building ]; do sleep 0.02; done"`

// beginSlowPush returns once the build of a push has begun. The result waits for git, and says what it printed.
func (c checkout) beginSlowPush(refspec string) func() string {
	c.t.Helper()
	begun := filepath.Join(c.node.State(), "apps", c.name, "cache", "begun")
	check.OK(c.t, os.RemoveAll(begun))
	c.turnOn("building")
	pushed := background(func() string {
		output, err := c.tryGit("push", c.remote, refspec)
		return fmt.Sprint(output, "error: ", err)
	})
	eventually(c.t, "the build has begun", func() bool { return check.Exists(begun) })
	return pushed
}

func TestPushesToOneTargetDoNotOverlap(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog", slowBuild)
	pushed := c.beginSlowPush("main")
	c.configure()
	c.commit("Build nothing")
	check.Contains(t, c.failsToPush("main"), "another push to blog is under way")
	check.Contains(t, c.push("main:other"), "preview blog/other has v1")
	check.Contains(t, n.exits(1, "app", "rm", "blog"), "is being deployed")
	c.turnOff("building")
	check.Contains(t, pushed(), "blog v2 is deployed", "error: <nil>")
	check.Contains(t, c.push("main"), "blog v3 is deployed")
}

func TestInterruptedPushCancelsItsBuild(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog", slowBuild)
	c.writeNoise("film", 2<<20)
	c.commit("Add a film")
	c.turnOn("building")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	pushed := background(rig.Git(ctx, c.dir, "push", c.remote, "main").Run)
	dir := filepath.Join(n.State(), "apps", "blog")
	eventually(t, "the build has begun", func() bool { return check.Exists(filepath.Join(dir, "cache", "begun")) })
	interrupt()
	check.Equal(t, "git has failed", pushed() != nil, true)
	eventually(t, "nothing of the app is left", func() bool { return !check.Exists(dir) })
	c.turnOff("building")
	check.Contains(t, c.push("main"), "blog v1 is deployed")
}

func TestPushOfEveryBranchDeploysOnlyAFew(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	for number := range 5 {
		c.git("branch", fmt.Sprint("old-", number))
	}
	check.Contains(t, c.failsToPush("--all"), "at most 5 branches, so old-4 was not deployed")
	check.Equal(t, "instances", len(n.instances()), 5)
}

func TestPushMeetsAnUpgradeAndACrash(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	ci := n.bearer("ci")
	c := ci.checkout("blog", slowBuild)
	c.push("main")
	c.commit("Second")
	pushed := c.beginSlowPush("main")
	n.upgrade("--force")
	check.Contains(t, pushed(), "forced upgrade", "error: exit status 1")

	pushed = c.beginSlowPush("main")
	n.kill()
	check.Contains(t, pushed(), "error: exit status")
	c.turnOff("building")
	n.start()
	ci.url = "http://" + apiAddress.FindStringSubmatch(n.Output())[1]
	check.Contains(t, c.as(ci).push("main"), "blog v2 is deployed")
}

func TestPushToANodeWithoutGitSaysSo(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--api", rig.OwnAddress())
	n.Env = []string{"PATH=" + t.TempDir()}
	n.start()
	check.Contains(t, n.bearer("ci").checkout("blog").failsToPush("main"), "git is not installed on this node")
}

func TestPushOverTLS(t *testing.T) {
	t.Parallel()
	n, e := startTLSNode(t, "--api-host", "api.apps.test")
	secret := strings.TrimSpace(n.run("token", "create", "ci"))
	c := bearer{node: n, url: "https://api.apps.test:" + e.port(), secret: secret}.checkout("blog")
	host, _, _ := strings.Cut(e.addr, ":")
	c.git("config", "http.curloptResolve", "api.apps.test:"+e.port()+":"+host)
	c.git("config", "http.sslCAInfo", filepath.Join(n.Dir, "cert.pem"))
	c.writeNoise("film", 3<<20) // Git sends more than 1 MiB in chunks.
	c.commit("Add a film")
	check.Contains(t, c.push("main"), "is deployed at https://blog.apps.test")

	for host, want := range map[string]string{"api.apps.test": "HTTP/1.1", "blog.apps.test": "HTTP/2.0"} { // Some gits hang on HTTP/2.
		r, err := e.client(true).Get("https://" + host + "/v1/health")
		check.OK(t, err)
		check.OK(t, r.Body.Close())
		check.Equal(t, "protocol of "+host, r.Proto, want)
	}
}

func TestAnyNodeOfAClusterTakesAPush(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	first := cluster.add("--api", rig.OwnAddress())
	second := cluster.add("--api", rig.OwnAddress())
	worker := cluster.addWorker("--api", rig.OwnAddress())
	cluster.awaitAllUp()
	c := first.bearer("first").checkout("blog")
	c.push("main")
	c.moveTo(first)
	for number, m := range []*member{second, worker} {
		c.writeNoise("film", 2<<20)
		id := c.commit("Push to " + m.name)
		through := first.bearer(m.name)
		through.url = "http://" + apiAddress.FindStringSubmatch(m.Output())[1]
		check.Contains(t, c.as(through).push("main"), fmt.Sprintf("v%d is deployed", number+2))
		check.Equal(t, "commit", c.latestRelease().Commit.ID, id)
	}
	c.assertServes("v3")
	first.run("app", "rm", "blog")
	eventually(t, "the other node has removed its repository", func() bool { return !check.Exists(filepath.Join(second.State(), "apps", "blog", "git")) })
}

func TestDeployFromACheckoutRecordsItsCommit(t *testing.T) {
	t.Parallel()
	n := startAPINode(t)
	c := n.bearer("ci").checkout("blog")
	id := c.commit("Add a\tfeed\n\nReaders asked for it.")
	c.deploy()
	check.Contains(t, n.run("releases", "blog"), id[:7]+"  Ada Lovelace  Add a feed\n")
	check.Write(t, c.dir, "draft", "")
	c.deploy()
	check.Contains(t, n.run("releases", "blog"), id[:7]+"+")
	check.Equal(t, "branch", c.latestRelease().Commit.Branch, "main")
	seen := n.bearer("looker", "--role", "viewer").expect(http.StatusOK, http.MethodGet, "/v1/apps/blog/releases", "")
	check.Contains(t, seen, id)
	check.Lacks(t, seen, "Ada")

	untracked := check.Write(t, c.dir, "scratch/torpor.toml", readFile(t, filepath.Join(c.dir, "torpor.toml")))
	n.run("deploy", untracked)
	check.Equal(t, "commit of a directory that git does not track", c.latestRelease().Commit, nil)
}
