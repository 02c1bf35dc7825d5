package cli

import (
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// stamp is the version that `make dist` sets through the linker. It is empty in other builds.
var stamp string

// version returns the stamp, or else the version that the Go toolchain recorded.
func version() string {
	if stamp != "" {
		return stamp
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

func (c *cli) version() *cobra.Command {
	type build struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}
	return c.withJSON(&cobra.Command{
		Use: "version", Short: "Print this binary's version", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			b := build{Version: version(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
			return show(c, b, func() { c.out.linef("torpor %s (%s, %s)", b.Version, b.Go, b.Platform) })
		},
	})
}
