package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

// startProject returns what `django-admin startproject` makes.
func (n *node) startProject() *app {
	n.t.Helper()
	needPython(n.t, "django")
	a := n.project("mysite", nil)
	a.shell("django-admin", "startproject", "mysite", ".")
	return a
}

// addUploads adds an app that takes uploads. Of the settings it changes only INSTALLED_APPS.
func (a *app) addUploads() {
	a.t.Helper()
	check.OK(a.t, os.CopyFS(filepath.Join(a.dir, "uploads"), os.DirFS(filepath.Join("testdata", "frameworks", "django"))))
	a.appendTo("mysite/settings.py", `INSTALLED_APPS += ["uploads"]`)
	a.appendTo("mysite/urls.py", "from uploads import views\nurlpatterns += views.urlpatterns")
	a.shell("python3", "manage.py", "makemigrations", "uploads")
}

func (a *app) appendTo(file, lines string) {
	a.t.Helper()
	check.Write(a.t, a.dir, file, a.source(file)+lines+"\n")
}

func (a *app) uploadFile(file, content string) {
	a.t.Helper()
	form := "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"" + file + "\"\r\n\r\n" + content + "\r\n--b--\r\n"
	served(a.t, a.post("/uploads", form, "Content-Type", "multipart/form-data; boundary=b"))
}

func TestDjangoKeepsItsDatabaseAndMediaAndAPreviewHasNeither(t *testing.T) {
	t.Parallel()
	// The node has the tester's PATH, where python3 may be one that lacks Django, or that apps cannot reach.
	n := startNode(t, "--app-path", os.Getenv("PATH"))
	a := n.startProject()
	a.addUploads()
	n.run("env", "set", "mysite", "PAYMENT_KEY=live")
	a.initAndDeploy("Django")
	a.uploadFile("a.txt", "first")
	check.Equal(t, "uploads", a.visit("/uploads").body, "a.txt first\n")
	check.Contains(t, a.visit("/admin/login/").body, "/static/admin/css/base.css")

	a.order("sleep")
	check.Contains(t, a.visit("/static/admin/css/base.css").header.Get("Content-Type"), "text/css")
	n.assertNothingRuns()
	check.Equal(t, "uploads after a sleep", a.visit("/uploads").body, "a.txt first\n")

	a.appendTo("uploads/models.py", `    caption = models.TextField(default="untitled")`)
	a.shell("python3", "manage.py", "makemigrations", "uploads")
	a.deploy()
	a.uploadFile("b.txt", "second")
	const both = "a.txt first untitled\nb.txt second untitled\n"
	check.Equal(t, "uploads after a migration", a.visit("/uploads").body, both)

	n.stop()
	n.start()
	check.Equal(t, "uploads after a restart", a.visit("/uploads").body, both)

	a.deploy("--preview", "pr-1")
	assertPreviewIsApart(t, a, a.instance("pr-1"))
	check.Equal(t, "uploads after a preview", a.visit("/uploads").body, both)
}

func assertPreviewIsApart(t *testing.T, production, preview *app) {
	t.Helper()
	check.Equal(t, "production's secret", production.visit("/secret").body, "live")
	check.Equal(t, "the preview's secret", preview.visit("/secret").body, "unset")
	check.Equal(t, "the preview's uploads", preview.visit("/uploads").body, "")
	// Django would rename the upload if production's file of this name were there.
	preview.uploadFile("a.txt", "trial")
	check.Equal(t, "the preview's own upload", preview.visit("/uploads").body, "a.txt trial untitled\n")
	if os.Geteuid() == 0 {
		list := []string{"--", "ls", production.dataDir()}
		check.Contains(t, production.node.run(append([]string{"exec", production.name}, list...)...), "db.sqlite3", "media")
		check.Contains(t, production.node.exits(2, append([]string{"exec", preview.name}, list...)...), "Permission denied")
	}
}

func TestDjangoServesItsMediaAndAnyOfItsHostsWithTheSettingsItHas(t *testing.T) {
	t.Parallel()
	a := startNode(t).startProject()
	a.addUploads()
	a.appendTo("mysite/settings.py", strings.Join([]string{
		`DEBUG = False`, `MEDIA_ROOT = BASE_DIR / "var" / "files"`, `MEDIA_URL = "/files/"`, `STATIC_ROOT = BASE_DIR / "assets"`,
	}, "\n"))
	a.initAndDeploy("Django")
	a.node.run("instance", "set", a.name, "--add-host", "www.example.com")
	a.host = "www.example.com"
	a.uploadFile("a.txt", "first")
	a.order("sleep")
	check.Equal(t, "the upload", a.visit("/files/a.txt").body, "first")
	check.Equal(t, "status of a script", a.get("/static/admin/js/vendor/jquery/jquery.js").status, http.StatusOK)
	a.node.assertNothingRuns()
}

func TestDjangoThatCannotWriteItsDatabaseIsToldWhatToKeep(t *testing.T) {
	t.Parallel()
	a := startNode(t).startProject()
	a.configure(`command = "python3 manage.py runserver --noreload $HOST:$PORT"`, `deploy.migrate = "python3 manage.py migrate"`)
	check.Contains(t, a.node.exits(1, "deploy", a.dir), `"db.sqlite3" to data.keep`)
}
