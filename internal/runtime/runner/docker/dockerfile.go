package docker

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/buildkit/util/apicaps"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const maxDockerfile = 1 << 20

// standardSyntax matches the names of Docker's own frontend, which is built into torpor.
var standardSyntax = regexp.MustCompile(`^((index\.)?docker\.io/)?docker/dockerfile(-upstream)?([:@].*)?$`)

// dockerfile is a Dockerfile that has been parsed.
type dockerfile struct {
	path   string // below the context
	text   []byte
	stages []instructions.Stage
}

// CheckDockerfile returns an error if a Dockerfile is missing from dir, or if a node could not parse it.
func CheckDockerfile(dir, file string) error {
	_, err := readDockerfile(dir, file)
	return err
}

func readDockerfile(dir, file string) (d dockerfile, err error) {
	files := os.DirFS(dir)
	d.path = path.Clean(file)
	if info, err := fs.Stat(files, d.path); err != nil {
		return d, fault.Invalid.Errorf("dockerfile is %q, which is not among the files: check its name", d.path)
	} else if !info.Mode().IsRegular() || info.Size() > maxDockerfile {
		return d, fault.Invalid.Errorf("dockerfile is %q, which is no file of up to 1 MiB: name the Dockerfile itself", d.path)
	}
	if d.text, err = fs.ReadFile(files, d.path); err != nil {
		return d, err
	}
	if d.stages, err = parseDockerfile(d.text); err != nil {
		return d, blame(d.path, err)
	}
	return d, nil
}

// blame puts a Dockerfile's name before an error, with the line if the error has one.
func blame(file string, err error) error {
	if at, ok := errors.AsType[*parser.LocationError](err); ok && len(at.Locations) > 0 && len(at.Locations[0]) > 0 {
		line := max(at.Locations[0][0].Start.Line, 1)
		cause := strings.TrimPrefix(err.Error(), fmt.Sprintf("dockerfile parse error on line %d: ", line))
		return fault.Invalid.Errorf("%s, line %d: %s", file, line, cause)
	}
	return fault.Invalid.Errorf("%s: %w", file, err)
}

func parseDockerfile(text []byte) ([]instructions.Stage, error) {
	// Another frontend is a program of the uploader's choice, which could use any app's cache mounts.
	if frontend, _, where, named := parser.DetectSyntax(text); named && !standardSyntax.MatchString(frontend) {
		return nil, parser.WithLocation(fmt.Errorf("the syntax %.80q is not Docker's own, which is the only one that torpor builds: "+
			"remove the line, or run `docker build` yourself and deploy with `image`", frontend), where)
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{}))
	if err == nil && len(stages) == 0 {
		return nil, errors.New("it has no FROM")
	}
	return stages, err
}

// checkEngineCan refuses the flags that the engine is too old for. Such an engine would not
// refuse them itself: it would copy the excluded files, or give a file no permissions.
func checkEngineCan(engine apicaps.CapSet, stages []instructions.Stage) error {
	for _, stage := range stages {
		for _, command := range stage.Commands {
			var filters bool
			var mode string
			switch c := command.(type) {
			case *instructions.CopyCommand:
				filters, mode = c.Parents || len(c.ExcludePatterns) > 0, c.Chmod
			case *instructions.AddCommand:
				filters, mode = len(c.ExcludePatterns) > 0, c.Chmod
			}
			switch {
			case filters && engine.Supports(pb.CapFileCopyIncludeExcludePatterns) != nil:
				return parser.WithLocation(errors.New("the Docker engine is too old for --exclude and --parents: upgrade it, or do without them"), command.Location())
			case strings.ContainsAny(mode, "+-=") && !strings.Contains(mode, "$") && engine.Supports(pb.CapFileSymlinkCreate) != nil:
				// No engine announces that it reads such modes, so this goes by an ability that came a little later.
				return parser.WithLocation(errors.New("the Docker engine is too old for a --chmod in letters: upgrade it, or write a number such as 755"), command.Location())
			}
		}
	}
	return nil
}
