package console_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/cli/compose"
	"github.com/torpor-host/torpor/internal/core/commit"
	"github.com/torpor-host/torpor/internal/core/name"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/store/bundle"
	"github.com/torpor-host/torpor/internal/testkit/check"
	"github.com/torpor-host/torpor/internal/testkit/fakenode"
)

const (
	blogSecrets    = "/console/apps/blog/secrets"
	previewSecrets = "/console/apps/blog/preview-secrets"
	blogHosts      = blogPage + "/hosts"
	blogSnapshots  = blogPage + "/snapshots"
)

// submit sends a form, whose fields are given as pairs.
func (b browser) submit(page string, fields ...string) fakenode.Reply {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return b.caller.Send(http.MethodPost, host, page, form.Encode(), "Cookie", b.cookie, "Content-Type", "application/x-www-form-urlencoded")
}

func fieldOf(t *testing.T, page fakenode.Reply, field string) string {
	t.Helper()
	found := regexp.MustCompile(`name="` + field + `" value="(.*?)"`).FindStringSubmatch(page.Body)
	if found == nil {
		t.Fatalf("there is no field %s in:\n%s", field, page.Body)
	}
	return found[1]
}

func TestSecretsAreEditedAndNeverShown(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Sleeper("blog").Add("acme")
		b := signIn(n, "deployer")
		page := b.submit(blogSecrets, "do", "set", "key", " KEY ", "value", "open\r\nsesame")
		expect(t, page, http.StatusOK, "Set KEY for all of blog", `id="secret-KEY"`)
		check.Lacks(t, page.Body, "sesame")
		check.Equal(t, "secrets", n.Run("env", "ls", "blog", "--reveal"), `KEY="open\nsesame"`+"\n")
		expect(t, b.submit(blogSecrets, "do", "set", "key", "LATER", "value", "1", "stage", "on"), http.StatusOK, "at the next deploy", ">staged<")

		for key, want := range map[string]string{"PORT": "torpor sets PORT itself", "<img src=x>": "&lt;img src=x&gt;&#34; is not a variable name"} {
			page = b.submit(blogSecrets, "do", "set", "key", key, "value", "sesame")
			expect(t, page, http.StatusBadRequest, want)
			check.Lacks(t, page.Body, "sesame")
		}
		expect(t, b.submit(blogSecrets, "do", "set", "key", "RAW", "value", "\xff"), http.StatusBadRequest, "not UTF-8")

		b.submit(previewSecrets, "do", "set", "key", "TRIAL", "value", "1")
		b.submit("/console/apps/blog/instances/acme/secrets", "do", "set", "key", "OWN", "value", "1")
		expect(t, b.submit(blogSecrets, "do", "unset", "key", "KEY"), http.StatusOK, "Removed KEY")
		check.Equal(t, "the app's secrets", n.Run("env", "ls", "blog"), "LATER=********  # staged\n")
		check.Equal(t, "the previews' secrets", n.Run("env", "ls", "blog", "--previews"), "TRIAL=********\n")
		check.Equal(t, "the instance's secrets", n.Run("env", "ls", "blog/acme"), "OWN=********\n")
	})
}

func TestComposeRecordIsHiddenAndCannotBeChanged(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		n.Sleeper("blog")
		n.Run("env", "set", "blog", compose.RecordVariable+"=kept")
		b := signIn(n, "deployer")
		check.Lacks(t, b.submit(blogSecrets, "do", "set", "key", "KEY", "value", "1").Body, compose.RecordVariable)
		for _, do := range []string{"set", "unset"} {
			expect(t, b.submit(blogSecrets, "do", do, "key", compose.RecordVariable, "value", "lost"), http.StatusBadRequest, "torpor compose")
		}
		check.Contains(t, n.Run("env", "ls", "blog", "--reveal"), compose.RecordVariable+"=kept")
	})
}

func TestHostsAreAddedAndRemoved(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog", `hosts = ["blog.test"]`)
		n.Sleeper("shop", `hosts = ["shop.test"]`)
		b := signIn(n, "deployer")
		page := b.submit(blogHosts, "do", "add", "host", "News.test/daily")
		check.Contains(t, rowWith(t, page, "news.test/daily"), "Remove")
		check.Contains(t, rowWith(t, page, "blog.test"), "from torpor.toml")
		check.Equal(t, "added hosts", a.Status().AddedHosts, []name.Route{"news.test/daily"})
		expect(t, b.submit(blogHosts, "do", "add", "host", "shop.test"), http.StatusConflict, `value="shop.test"`)
		page = b.submit(blogHosts, "do", "add", "host", `"><img src=x>`)
		expect(t, page, http.StatusBadRequest, "&lt;img")
		check.Lacks(t, page.Body, "<img src=x")
		expect(t, b.submit(blogHosts, "do", "remove", "host", "news.test/daily"), http.StatusOK, "Removed news.test/daily")
		check.Equal(t, "hosts", a.Status().Hosts, []name.Route{"blog.localhost", "blog.test"})
	})
}

func TestSnapshotIsTakenAndRestoredOnce(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		data := *n.Sleeper("blog").Status().DataDir
		holds := func() string {
			text, err := os.ReadFile(filepath.Join(data, "note"))
			check.OK(t, err)
			return string(text)
		}
		check.Write(t, data, "note", "first")
		b := signIn(n, "deployer")
		page := b.submit(blogSnapshots, "do", "snapshot", "turn", fieldOf(t, b.send(http.MethodGet, blogSnapshots), "turn"))
		expect(t, page, http.StatusOK, "Took the snapshot")
		check.Write(t, data, "note", "second")
		restore := []string{"do", "restore", "snapshot", fieldOf(t, page, "snapshot"), "turn", fieldOf(t, page, "turn")}
		page = b.submit(blogSnapshots, restore...)
		expect(t, page, http.StatusOK, "Restored the snapshot", "The data that it replaced is in")
		check.Equal(t, "the data", holds(), "first")

		check.Write(t, data, "note", "third")
		expect(t, b.submit(blogSnapshots, restore...), http.StatusConflict, "since this page was drawn")
		expect(t, b.send(http.MethodPost, "/console/act?do=restore&instance=blog&turn="+fieldOf(t, page, "turn")), http.StatusBadRequest)
		expect(t, b.submit(blogSnapshots, "do", "restore", "turn", fieldOf(t, page, "turn")), http.StatusBadRequest, "is not a snapshot")
		check.Equal(t, "the data", holds(), "third")
	})
}

func TestFormsStayWithinTheCallersRole(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		a := n.Sleeper("blog")
		a.Deploy("--preview", "pr-1")
		n.Sleeper("shop")
		pulls := signInAs(n.Bearer("pulls", "--previews"))
		viewer := signIn(n, "viewer")
		for _, b := range []browser{viewer, pulls, signInAs(n.Bearer("shop", "--app", "shop"))} {
			expect(t, b.send(http.MethodGet, blogSecrets), http.StatusForbidden)
			expect(t, b.send(http.MethodGet, blogSnapshots), http.StatusForbidden)
			expect(t, b.submit(blogSecrets, "do", "set", "key", "KEY", "value", "1"), http.StatusForbidden)
			expect(t, b.submit(blogHosts, "do", "add", "host", "news.test"), http.StatusForbidden)
			expect(t, b.submit(blogSnapshots, "do", "snapshot", "turn", "0"), http.StatusForbidden)
		}
		check.Equal(t, "secrets", n.Run("env", "ls", "blog"), "")
		check.Equal(t, "added hosts", a.Status().AddedHosts, nil)
		check.Lacks(t, viewer.send(http.MethodGet, blogPage).Body, "/secrets")
		check.Lacks(t, viewer.send(http.MethodGet, blogHosts).Body, "add-host")

		const preview = "/console/apps/blog/instances/pr-1"
		expect(t, pulls.submit(previewSecrets, "do", "set", "key", "KEY", "value", "1"), http.StatusOK)
		expect(t, pulls.submit(preview+"/snapshots", "do", "snapshot", "turn", "0"), http.StatusOK)
		expect(t, pulls.submit(preview+"/hosts", "do", "add", "host", "news.test"), http.StatusForbidden)
	})
}

func TestReleasesShowTheirCommitsAsText(t *testing.T) {
	fakenode.Run(t, func(t *testing.T, n *fakenode.Node) {
		var files strings.Builder
		_, _, err := bundle.Pack(&files, n.Sleeper("blog").Dir, bundle.PackOptions{})
		check.OK(t, err)
		_, err = n.API().Ship(t.Context(), types.Shipment{
			App: "blog", Bundle: strings.NewReader(files.String()), Digest: func() string { return "" },
			Commit: &commit.Commit{ID: strings.Repeat("ab", 20), Message: "<img src=x>\n\nMore", Author: "<b>Ada <ada@example.com>", Branch: "<i>"},
		})
		check.OK(t, err)
		expect(t, signIn(n, "deployer").send(http.MethodGet, "/console/apps/blog"), http.StatusOK, "abababa", "&lt;img src=x&gt;", "&lt;b&gt;Ada", "&lt;i&gt;")
		seen := signIn(n, "viewer").send(http.MethodGet, "/console/apps/blog")
		expect(t, seen, http.StatusOK, "abababa")
		check.Lacks(t, seen.Body, "Ada")
	})
}
