package detect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/core/textfile"
)

// process is a line of a Procfile.
type process struct{ name, command string }

type procfile []process

var procfileLine = regexp.MustCompile(`^([\w-]+)\s*:\s*(.+)$`)

// readProcfile returns the processes under valid names, or none if there is no Procfile.
func readProcfile(p *project) (processes procfile) {
	const file = "Procfile"
	for i, line := range strings.Split(p.text(file), "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		match := procfileLine.FindStringSubmatch(line)
		if match == nil {
			p.fail(textfile.Errorf(file, i+1, "%.60q is not a process: write a line like web: ./server --port $PORT", line))
			return nil
		}
		name := string(Name(match[1]))
		if processes.command(name) != "" {
			p.fail(textfile.Errorf(file, i+1, "there are two processes called %s: keep one", name))
			return nil
		}
		processes = append(processes, process{name, match[2]})
	}
	return processes
}

// command returns the command of the named process, or "".
func (f procfile) command(name string) string {
	if at := slices.IndexFunc(f, func(pr process) bool { return pr.name == name }); at >= 0 {
		return f[at].command
	}
	return ""
}

// withProcfile takes the commands from the Procfile, and keeps the plan's build and writable paths.
func (pl *plan) withProcfile(p *project, processes procfile) *plan {
	pl.kind = strings.TrimPrefix(pl.kind+" with a Procfile", " with a ")
	for _, pr := range processes {
		switch {
		case pr.name == "release":
			pl.migrate = pl.adapted(pr.command)
		case pr.name != "web":
			pl.workers = append(pl.workers, process{pr.name, pl.adapted(pr.command)})
		case pl.command == "" || !strings.Contains(pr.command, "heroku-php-"): // Only Heroku has that server.
			pl.runForeign(p, pr.command)
		}
	}
	return pl
}
