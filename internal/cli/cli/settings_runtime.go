package cli

import (
	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/server/node"
)

func addRuntimeSettings(f *pflag.FlagSet, cfg *node.RuntimeConfig) {
	f.StringVar(&cfg.AppPath, "app-path", "", "apps' `PATH` (default: the node's)")
	f.Var(dirsFlag{&cfg.AllowMounts}, "allow-mount", "let apps mount this directory, or any in it; may be repeated")
	f.BoolVar(&cfg.RunAsSelf, "run-as-self", false, "as root, run apps as root and not each as a user of its own")
	f.BoolVar(&cfg.NoCgroups, "no-cgroups", false, "track apps' processes by session even where cgroups would work")
}
