package cli

import (
	"errors"
	"slices"

	"github.com/spf13/pflag"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/server/node"
)

func addRuntimeSettings(f *pflag.FlagSet, cfg *node.RuntimeConfig) {
	f.StringVar(&cfg.AppPath, "app-path", "", "apps' `PATH` (default: the node's)")
	f.Var(dirsFlag{&cfg.AllowMounts}, "allow-mount", "let apps mount this directory, or any in it; may be repeated")
	f.Var(powersFlag{&cfg.AllowPowers}, "allow-power", "let containers have one of "+join(manifest.AllPowers)+"; may be repeated")
	f.BoolVar(&cfg.RunAsSelf, "run-as-self", false, "as root, run apps as root and not each as a user of its own")
	f.BoolVar(&cfg.NoCgroups, "no-cgroups", false, "track apps' processes by session even where cgroups would work")
}

type powersFlag struct{ powers *[]manifest.Power }

func (powersFlag) repeats()         {}
func (powersFlag) Type() string     { return "power" }
func (f powersFlag) String() string { return join(*f.powers) }

func (f powersFlag) Set(text string) error {
	if !slices.Contains(manifest.AllPowers, manifest.Power(text)) {
		return errors.New("use one of " + join(manifest.AllPowers))
	}
	*f.powers = append(*f.powers, manifest.Power(text))
	return nil
}
