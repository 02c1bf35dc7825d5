// Command torpor hosts web apps on your own machine, and runs each only while
// it is needed.
package main

import (
	"os"

	"github.com/torpor-host/torpor/internal/cli/cli"
	"github.com/torpor-host/torpor/internal/data/integrity"
	"github.com/torpor-host/torpor/internal/data/walstream"
	"github.com/torpor-host/torpor/internal/runtime/runner/process"
)

func main() {
	walstream.BecomeAgent()
	integrity.BecomeChecker()
	process.BecomeOutputCopier()
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
