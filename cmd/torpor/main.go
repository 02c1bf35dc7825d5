// Command torpor hosts web apps on your own machine, and runs each only while
// it is needed.
package main

import (
	"os"

	"github.com/torpor-host/torpor/internal/cli"
	"github.com/torpor-host/torpor/internal/integrity"
	"github.com/torpor-host/torpor/internal/runner/process"
	"github.com/torpor-host/torpor/internal/stream"
)

func main() {
	stream.BecomeAgent()
	integrity.BecomeChecker()
	process.BecomeRelief()
	os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
