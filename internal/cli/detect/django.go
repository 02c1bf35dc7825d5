package detect

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// overlay is a settings module that the build writes, so that the project's own need no change.
const overlay = "torpor_settings"

var (
	settingsModule = regexp.MustCompile(`DJANGO_SETTINGS_MODULE["']\s*,\s*["']([\w.]+)["']`)
	sqliteName     = regexp.MustCompile(`(?s)backends\.sqlite3["'][^}]*?["']NAME["']\s*:([^\n}]*)|["']NAME["']\s*:([^\n}]*)\s*["']ENGINE["'][^\n]*sqlite3`)
	stringLiteral  = regexp.MustCompile(`"([^"\n]*)"|'([^'\n]*)'`)
	// belowBaseDir matches an expression that only joins string literals to the
	// project's directory. The literals must have been emptied first.
	belowBaseDir = regexp.MustCompile(`^(?:str|Path|os\.path\.join|BASE_DIR|\.joinpath|""|[\s(),/])+(?:#.*)?$`)
	uploadsMedia = regexp.MustCompile(`upload_to\s*=\s*["']media\b`)
)

// djangoSettings is the text of a project's settings.
type djangoSettings string

func django(p *project) *plan {
	module := capture(settingsModule, p.text("manage.py"))
	if module == "" {
		return nil
	}
	// If the two files name different settings, the server's settings are the production ones.
	pkg, _, _ := strings.Cut(module, ".")
	module = cmp.Or(capture(settingsModule, p.text(pkg+"/wsgi.py")), module)
	settings, py := readSettings(p, module), choosePython(p, "django")
	pl := py.plan("Django", "Django")
	pl.env = append(pl.env, variable{"DJANGO_SETTINGS_MODULE", overlay})
	pl.migrate = py.path + " manage.py migrate --noinput"
	pl.buildNote = overlay + ".py adds to your settings what Django needs here."
	py.serveWSGI(pl, settings.application(pkg), "manage.py runserver --noreload $HOST:$PORT")

	settings.keepDatabases(pl)
	lines := []string{
		"cat > " + overlay + ".py <<'END'",
		"from " + module + " import *",
		`ALLOWED_HOSTS = ["*"]  # torpor passes on only the instance's own hosts`,
		`SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")`,
	}
	lines = append(lines, settings.keepMedia(p, pl)...)
	staticSettings, collect := settings.serveStatic(pl, py)
	pl.build = slices.Concat(py.install, lines, staticSettings, []string{"END"}, collect, []string{py.path + compile})
	if settings.value("DEBUG") == "True" {
		pl.warnf("DEBUG is on, which shows visitors your code and settings: turn it off before the app is public")
	}
	if strings.Contains(settings.value("SECRET_KEY"), "django-insecure-") {
		pl.warnf("SECRET_KEY is in the code, where previews have it too: read it from os.environ, and use `torpor env set`")
	}
	return pl
}

// readSettings returns the text of the settings. For split settings, the usual base modules come first.
func readSettings(p *project, module string) djangoSettings {
	file := strings.ReplaceAll(module, ".", "/")
	dir := path.Dir(file)
	if p.hasDir(file) {
		dir = file
	}
	return djangoSettings(uncommented(p.text(dir+"/base.py", dir+"/common.py", file+"/__init__.py", file+".py")))
}

// value returns the rest of the line that last assigns to a setting, or "".
func (s djangoSettings) value(setting string) string {
	all := regexp.MustCompile(`(?m)^`+setting+`\s*=(.*)$`).FindAllStringSubmatch(string(s), -1)
	if all == nil {
		return ""
	}
	return strings.TrimSpace(all[len(all)-1][1])
}

// literals returns the string literals in an expression, joined as a path. It
// returns "" if the expression does anything but join them.
func literals(expression string) string {
	if !belowBaseDir.MatchString(stringLiteral.ReplaceAllString(expression, `""`)) {
		return ""
	}
	var steps []string
	for _, match := range stringLiteral.FindAllStringSubmatch(expression, -1) {
		steps = append(steps, match[1]+match[2])
	}
	return path.Join(steps...)
}

// urlPath returns a setting such as STATIC_URL as a path on the app's own host, or "".
func (s djangoSettings) urlPath(setting string) string {
	value := s.value(setting)
	if prefix := local(strings.TrimPrefix(literals(value), "/")); prefix != "" && !strings.Contains(value, "//") {
		return "/" + prefix
	}
	return ""
}

func (s djangoSettings) application(pkg string) string {
	dotted := literals(s.value("WSGI_APPLICATION"))
	if at := strings.LastIndexByte(dotted, '.'); at > 0 && moduleName.MatchString(dotted) {
		return dotted[:at] + ":" + dotted[at+1:]
	}
	return pkg + ".wsgi:application"
}

func (s djangoSettings) keepDatabases(pl *plan) {
	matches := sqliteName.FindAllStringSubmatch(string(s), -1)
	for _, match := range matches {
		expression := match[1] + match[2]
		if file := local(literals(expression)); file != "" {
			pl.addKeep(file)
		} else if !strings.Contains(expression, "DATA_DIR") {
			pl.addKeep(local(capture(databaseFile, expression)))
			pl.warnf("it is not plain where the SQLite database is: see that data.keep has its path, or put it in $DATA_DIR")
		}
	}
	if matches == nil && aboutSQLite.MatchString(string(s)) { // SQLite may be the default for a DATABASE_URL.
		pl.addKeep(cmp.Or(local(capture(databaseFile, string(s))), "db.sqlite3"))
	}
}

// keepMedia keeps the directory of uploads, and returns the lines that the settings overlay needs for that.
func (s djangoSettings) keepMedia(p *project, pl *plan) (lines []string) {
	root := s.value("MEDIA_ROOT")
	dir := local(literals(root))
	switch {
	case dir != "":
	case strings.Contains(root, "DATA_DIR"):
		return nil
	case root != "":
		pl.addKeep("media/")
		pl.warnf("it is not plain where MEDIA_ROOT is: see that data.keep has its path, or put it in $DATA_DIR")
		return nil
	case anyMatch(p.code(".py"), uploadsMedia): // The stored names begin with media/ already.
		pl.addKeep("media/")
		return nil
	default:
		dir, lines = "media", []string{`MEDIA_ROOT = "media"`}
	}
	pl.addKeep(dir + "/")
	// Without a MEDIA_URL, nothing says that uploads are for anyone to see.
	if prefix := s.urlPath("MEDIA_URL"); prefix != "" {
		pl.statics = append(pl.statics, static{path: prefix, dir: dir})
	}
	return lines
}

// serveStatic sets up static files. It returns the lines that the settings
// overlay needs, and the build lines that follow the overlay.
func (s djangoSettings) serveStatic(pl *plan, py interpreter) (lines, build []string) {
	prefix := s.urlPath("STATIC_URL")
	if prefix == "" || prefix == s.urlPath("MEDIA_URL") || !strings.Contains(string(s), "django.contrib.staticfiles") {
		return nil, nil
	}
	dir := local(literals(s.value("STATIC_ROOT")))
	if dir == "" {
		dir, lines = "collected-static", []string{`STATIC_ROOT = "collected-static"`}
	}
	pl.statics = append(pl.statics, static{path: prefix, dir: dir})
	return lines, []string{"mkdir -p " + manifest.Quote(dir), py.path + " manage.py collectstatic --noinput"}
}
