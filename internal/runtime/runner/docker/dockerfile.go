package docker

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/linter"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/torpor-host/torpor/internal/core/fault"
)

const maxDockerfile = 1 << 20

// standardSyntax matches the names of Docker's own frontend, which is built into torpor.
var standardSyntax = regexp.MustCompile(`^((index\.)?docker\.io/)?docker/dockerfile(-upstream)?([:@].*)?$`)

// CheckDockerfile returns an error if the Dockerfile is missing from dir, or if a node could not parse it.
func CheckDockerfile(dir, dockerfile string) error {
	files := os.DirFS(dir)
	dockerfile = path.Clean(dockerfile)
	if info, err := fs.Stat(files, dockerfile); err != nil {
		return fault.Invalid.Errorf("dockerfile is %q, which is not among the files: check its name", dockerfile)
	} else if !info.Mode().IsRegular() || info.Size() > maxDockerfile {
		return fault.Invalid.Errorf("dockerfile is %q, which is no file of up to 1 MiB: name the Dockerfile itself", dockerfile)
	}
	text, err := fs.ReadFile(files, dockerfile)
	if err != nil {
		return err
	}
	if err = parseDockerfile(text); err == nil {
		return nil
	}
	if at, ok := errors.AsType[*parser.LocationError](err); ok && len(at.Locations) > 0 && len(at.Locations[0]) > 0 {
		return fault.Invalid.Errorf("%s, line %d: %w", dockerfile, max(at.Locations[0][0].Start.Line, 1), err)
	}
	return fault.Invalid.Errorf("%s: %w", dockerfile, err)
}

func parseDockerfile(text []byte) error {
	// Another frontend is a program of the uploader's choice, which could use any app's cache mounts.
	if frontend, _, where, named := parser.DetectSyntax(text); named && !standardSyntax.MatchString(frontend) {
		return parser.WithLocation(fmt.Errorf("the syntax %.80q is not Docker's own, which is the only one that torpor builds: "+
			"remove the line, or run `docker build` yourself and deploy with `image`", frontend), where)
	}
	parsed, err := parser.Parse(bytes.NewReader(text))
	if err != nil {
		return err
	}
	stages, _, err := instructions.Parse(parsed.AST, linter.New(&linter.Config{}))
	if err == nil && len(stages) == 0 {
		return errors.New("it has no FROM")
	}
	return err
}
