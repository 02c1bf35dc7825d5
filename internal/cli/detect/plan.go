package detect

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

// plan is a manifest that is being put together.
type plan struct {
	kind         string
	dockerfile   string
	command      string
	commandNote  string
	build        []string // lines of sh, each of which must succeed
	buildNote    string
	migrate      string
	env          []variable
	keep         []string
	scratch      []string
	statics      []static
	workers      []process
	warnings     []string
	keepsTime    bool   // keepsTime means that the server has timers or jobs of its own, which a freeze would hold up.
	serverAdvice string // serverAdvice is a warning about command. It is dropped if command is replaced.
	isDevServer  bool   // isDevServer means that command runs a development server, so a Dockerfile is the better choice.
	databases    []Database
	// adapt, unless nil, rewrites a command that was written for another hosting
	// service, so that it finds what the build installed.
	adapt func(command string) string
}

type variable struct{ name, value string }

type static struct{ path, dir, fallback string }

func (pl *plan) serves() bool { return pl.command != "" || pl.dockerfile != "" || len(pl.statics) > 0 }

func (pl *plan) warnf(format string, args ...any) {
	pl.warnings = append(pl.warnings, fmt.Sprintf(format, args...))
}

const mustListen = "The server must listen on $HOST:$PORT, which differs from launch to launch."

var readsPort = regexp.MustCompile(`\bPORT\b`)

// runOwnServer sets a command that takes no option for its address, so the
// app's code must read $HOST and $PORT.
func (pl *plan) runOwnServer(command string, code []source) {
	pl.command = command
	pl.commandNote = mustListen
	pl.serverAdvice = ""
	if !readsPort.MatchString(command) && !anyMatch(code, readsPort) {
		pl.serverAdvice = "nothing here seems to read $PORT: make the server listen on $HOST:$PORT, or name its own port with a line like port = 3000"
	}
}

// runForeign sets a command that was written for another hosting service.
func (pl *plan) runForeign(p *project, command string) {
	pl.runOwnServer(pl.adapted(command), p.sources)
	if listensUnasked.MatchString(command) {
		pl.serverAdvice = ""
	}
}

// listensUnasked matches the servers that read $PORT themselves.
var listensUnasked = regexp.MustCompile(`\b(?:gunicorn|puma|rails|next|npm|yarn|pnpm)\b`)

func (pl *plan) adapted(command string) string {
	if pl.adapt == nil {
		return command
	}
	return pl.adapt(command)
}

// onPath prefixes a command so that it finds programs in one of the app's directories.
func onPath(dir, command string) string {
	return `export PATH="$PWD/` + dir + `:$PATH"; ` + command
}

var plainPath = regexp.MustCompile(`^[\pL\pN_.][\pL\pN_./ -]*$`)

// local cleans a path that is plainly below the app's directory, and returns "" for any other.
func local(file string) string {
	file = path.Clean(file)
	if plainPath.MatchString(file) && fs.ValidPath(file) && file != "." {
		return file
	}
	return ""
}

// addKeep adds a cleaned path to data.keep, unless it overlaps a path that is kept already.
func (pl *plan) addKeep(file string) {
	const most = 20
	place := manifest.Place(file)
	overlaps := func(kept string) bool {
		return manifest.Place(kept).Contains(place.Path()) || place.Contains(manifest.Place(kept).Path())
	}
	if place.Path() != "" && len(pl.keep) < most && !slices.ContainsFunc(pl.keep, overlaps) {
		pl.keep = append(pl.keep, file)
	}
}

var (
	databaseFile = regexp.MustCompile(`["'](?:sqlite:(?:///)?|file:)?([\w./-]+\.(?:db|sqlite3?))["'?]`)
	aboutSQLite  = regexp.MustCompile(`(?i)sqlite`)
	uploadsDir   = regexp.MustCompile(`["'](?:\.?/)?((?:(?:static|public)/)?uploads)/?["']`)
)

// keepWhatCodeNames keeps the SQLite files and upload directories that the code names by relative paths.
func (pl *plan) keepWhatCodeNames(code []source) {
	for _, s := range code {
		text := uncommented(s.text)
		if aboutSQLite.MatchString(text) {
			for _, match := range databaseFile.FindAllStringSubmatch(text, -1) {
				pl.addKeep(local(match[1]))
			}
		}
		// A kept directory is not uploaded, so it must not contain code.
		dir := capture(uploadsDir, text) + "/"
		if !slices.ContainsFunc(code, func(s source) bool { return strings.HasPrefix(s.path, dir) }) {
			pl.addKeep(dir)
		}
	}
}
