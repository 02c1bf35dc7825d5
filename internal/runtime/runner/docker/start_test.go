package docker

import (
	"errors"
	"testing"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestImageIsBlamedOnlyForAProgramOfItsOwn(t *testing.T) {
	const notFound = `: executable file not found in $PATH`
	for said, want := range map[string]string{
		`runc create failed: unable to start container process: exec: "serve"` + notFound:    `the image blog has no "serve"`,
		`starting container process caused: exec: "serve"` + notFound:                        `the image blog has no "serve"`,
		`the docker-default profile could not be loaded: exec: "apparmor_parser"` + notFound: "start its container: the docker-default profile",
	} {
		check.Contains(t, explainStart(errors.New(said), "blog").Error(), want)
	}
}
