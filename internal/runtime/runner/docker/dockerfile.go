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

// CheckDockerfile returns an error if the Dockerfile is missing from dir, or if a node could not parse it.
func CheckDockerfile(dir, dockerfile string) error {
	_, err := readDockerfile(dir, dockerfile)
	return err
}

func readDockerfile(dir, dockerfile string) ([]instructions.Stage, error) {
	files := os.DirFS(dir)
	dockerfile = path.Clean(dockerfile)
	if info, err := fs.Stat(files, dockerfile); err != nil {
		return nil, fault.Invalid.Errorf("dockerfile is %q, which is not among the files: check its name", dockerfile)
	} else if !info.Mode().IsRegular() || info.Size() > maxDockerfile {
		return nil, fault.Invalid.Errorf("dockerfile is %q, which is no file of up to 1 MiB: name the Dockerfile itself", dockerfile)
	}
	text, err := fs.ReadFile(files, dockerfile)
	if err != nil {
		return nil, err
	}
	stages, err := parseDockerfile(text)
	if err != nil {
		return nil, blame(dockerfile, err)
	}
	return stages, nil
}

// blame puts the Dockerfile's name before an error, with the line if the error has one.
func blame(dockerfile string, err error) error {
	if at, ok := errors.AsType[*parser.LocationError](err); ok && len(at.Locations) > 0 && len(at.Locations[0]) > 0 {
		return fault.Invalid.Errorf("%s, line %d: %w", dockerfile, max(at.Locations[0][0].Start.Line, 1), err)
	}
	return fault.Invalid.Errorf("%s: %w", dockerfile, err)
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
			case strings.ContainsAny(mode, "+-=") && !strings.Contains(mode, "$") && engine.Supports(pb.CapFileCopyModeStringFormat) != nil:
				return parser.WithLocation(errors.New("the Docker engine is too old for a --chmod in letters: upgrade it, or write a number such as 755"), command.Location())
			}
		}
	}
	return nil
}
