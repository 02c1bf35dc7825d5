// Package database has what `torpor db` knows of each engine: the manifest of its server, and the shell
// scripts that open, dump and load it. It runs nothing.
//
// The scripts are the same for a machine's packages and for an image. They get the password from the node, in
// $TORPOR_DATABASE_PASSWORD, and never put it on a command line, which other users could read.
package database

import (
	"fmt"
	"strings"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/core/name"
)

// NotInstalled ends the line that a manifest's build prints on a node that lacks the engine's packages.
const NotInstalled = "is not installed on the node"

// uploadPrefix begins the names of dumps that are being imported. They are in the data directory, which is all that two commands share.
const uploadPrefix = `"$DATA_DIR"/upload-`

// Recipe says how to run one engine.
type Recipe struct {
	Engine manifest.Engine
	Title  string // such as "PostgreSQL"
	Image  string // the image to use if the node lacks the packages
	// Packages has the names of Debian's packages.
	Packages string
	// LoadsAtStart says that an imported dump takes effect only when the server is restarted.
	LoadsAtStart bool

	programs string // the programs that the scripts run
	user     string // the user in the official image
	port     int    // the port in a container
	keys     string // more lines of the manifest

	path   string // lines that put the programs on the PATH
	server string
	login  string // lines that tell the client programs how to connect
	shell  string // gets the user's arguments
	dump   string // writes to standard output
	load   string // reads the file $dump, and may call refuse
	unload string // removes what an unfinished load of the upload $1 has left
}

// For returns the recipe of an engine.
func For(engine manifest.Engine) (Recipe, error) {
	switch strings.ToLower(string(engine)) {
	case "postgres", "postgresql":
		return postgres, nil
	case "mariadb":
		return mariaDB, nil
	case "redis":
		return redis, nil
	case "mysql":
		return Recipe{}, fault.Invalid.Errorf("there is no engine mysql: use mariadb, which MySQL's drivers can connect to")
	}
	return Recipe{}, fault.Invalid.Errorf("there is no engine %.40q: use postgres, mariadb or redis", engine)
}

// Manifest returns the text of a database's manifest. With no image, it runs the node's own packages.
func (r Recipe) Manifest(app name.App, image string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "# %s, as `torpor db create` runs it. To change it, save this as %s, edit it, and deploy it.\n", r.Title, manifest.File)
	fmt.Fprintf(&text, "name = %q\npublic = false\nlisten = \"none\"\n", app)
	fmt.Fprintf(&text, "database.engine = %q # Each instance gets $TORPOR_DATABASE_PASSWORD, and its dependents get $%s.\n", r.Engine, r.Engine.Variable())
	fmt.Fprintf(&text, "sleep.idle = \"1m\"\ndeploy.settle = \"1s\"\nstop.grace = \"1m\"\n%s", r.keys)
	if image == "" {
		fmt.Fprintf(&text, "\nbuild = '''\n%sfor program in %s; do\n  command -v $program >/dev/null || { echo \"$program %s\"; exit 1; }\ndone'''\n",
			r.path, r.programs, NotInstalled)
	} else {
		fmt.Fprintf(&text, "\nimage = %q\nuser = %q\nplain_env = true\nshm_size = \"256MiB\"\n", image, r.user)
	}
	fmt.Fprintf(&text, "\ncommand = '''\nset -e\numask 077\nrm -f %s* # what an interrupted import has left\n%s%s'''\n\n[[tcp]]\n", uploadPrefix, r.path, r.server)
	if image != "" {
		fmt.Fprintf(&text, "port = %d\n", r.port)
	}
	return text.String()
}

// client returns the command that runs a script as a client of the database. args become the script's "$@".
func (r Recipe) client(script string, args ...string) []string {
	return append([]string{"/bin/sh", "-c", "set -e\numask 077\n" + r.path + r.login + script, string(r.Engine)}, args...)
}

// Shell returns the command that runs the engine's own client, with the user's arguments.
func (r Recipe) Shell(args []string) []string { return r.client(r.shell, args...) }

// Dump returns the command that prints a dump.
func (r Recipe) Dump() []string { return r.client(r.dump) }

// Receive returns the command that stores its input as the upload with the given ID. An import takes
// two commands, because one that read the dump directly could not tell a broken connection from the dump's end.
func (r Recipe) Receive(upload name.ID) []string {
	return r.client(`exec cat > `+uploadPrefix+`"$1"`, upload.String())
}

// Discard returns the command that deletes an upload, and whatever an unfinished [Recipe.Load] has made of it.
func (r Recipe) Discard(upload name.ID) []string {
	return r.client(`rm -f `+uploadPrefix+`"$1"`+"\n"+r.unload, upload.String())
}

// Load returns the command that replaces the database's content with an upload, and deletes the upload.
func (r Recipe) Load(upload name.ID) []string {
	const begin = `dump=` + uploadPrefix + `"$1"
trap 'rm -f "$dump"' EXIT
refuse() { echo "$1" >&2; exit 1; }
test -e "$dump" || refuse "the server has restarted since the upload: try again"
`
	return r.client(begin+r.load, upload.String())
}
