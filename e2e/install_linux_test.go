package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/cli/doctor"
	"github.com/torpor-host/torpor/internal/cli/systemd"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check.OK(t, err)
	return string(text)
}

func TestInstallWritesAConfigThatServesAndKeepsEditsToIt(t *testing.T) {
	t.Parallel()
	needProgram(t, "systemctl")
	n := newNode(t)
	root := filepath.Join(n.Dir, "image")
	config, odd := root+systemd.ConfigPath, filepath.Join(n.Dir, `it's "100%" $HOME`)
	settings := []string{"install", "--root", root, "--domain", "one.localhost", "--allow-mount", odd, "--allow-mount", "relative", "--no-cgroups"}

	printed := n.run(append(settings, "--print")...)
	check.Contains(t, printed, "Type=notify", "upgrade --state "+n.State(), "domain = 'one.localhost'")
	check.Equal(t, "--print made files", check.Exists(root), false)
	n.run(settings...)
	check.Contains(t, printed, readText(t, root+systemd.UnitPath))
	check.Equal(t, "enabled", check.Exists(root+"/etc/systemd/system/multi-user.target.wants/torpor.service"), true)
	here, err := os.Getwd()
	check.OK(t, err)
	check.Contains(t, readText(t, config), filepath.Join(here, "relative"), "no_cgroups = true")

	edited := readText(t, config) + "# Mine.\nkeep-releases = 3\n"
	check.Write(t, root, systemd.ConfigPath, edited)
	n.run(settings...)
	check.Equal(t, "the config after the same command", readText(t, config), edited)
	n.run("install", "--root", root, "--domain", "two.localhost")
	check.Equal(t, "the config after another", readText(t, config), strings.Replace(edited, "one.", "two.", 1))

	check.OK(t, os.Mkdir(odd, 0o755))
	n.Flags = append(n.Flags, "--config", config)
	n.start()
	check.Contains(t, *n.deploy("blog", fmt.Sprintf("mount = [{ source = %q }]", odd)).status().URL, "blog.two.localhost")

	check.Write(t, root, systemd.ConfigPath, "domian = 'typo'\n")
	check.Contains(t, n.exits(2, settings...), "torpor.toml", "domian")
	check.Equal(t, "a config that is wrong", readText(t, config), "domian = 'typo'\n")
}

// diagnosis returns one check's findings, as in "warn: DETAIL".
func (n *node) diagnosis(subject string, args ...string) (findings string) {
	n.t.Helper()
	r := n.Try("", append([]string{"doctor", "--json", "--api", "off"}, args...)...)
	report := check.Decode[doctor.Report](n.t, r.Stdout)
	failed := slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Fail })
	check.Equal(n.t, "exit status 1, and ok", [2]bool{r.Status == 1, report.OK}, [2]bool{failed, !failed})
	for _, f := range report.Findings {
		check.Equal(n.t, f.Detail+" has a remedy", f.Remedy != "", f.Verdict != doctor.OK)
		if f.Check == subject {
			findings += fmt.Sprintf("%s: %s\n", f.Verdict, f.Detail)
		}
	}
	return findings
}

func TestDoctorWorksWithAndWithoutANode(t *testing.T) {
	t.Parallel()
	n := newNode(t)
	n.Env = []string{"DOCKER_HOST=unix://" + filepath.Join(n.Dir, "missing.sock")}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	check.OK(t, err)
	defer func() { _ = taken.Close() }()
	config := check.Write(t, n.Dir, "config.toml", fmt.Sprintf("http = %q\napi = 'off'\n", taken.Addr()))
	check.Contains(t, n.diagnosis("ports", "--config", config), "fail: another program listens on "+taken.Addr().String())
	check.Contains(t, n.Try("", "doctor", "--config", config).Stdout,
		"none is running", "cgroups", "landlock", "cannot be reached", "-> `ss -ltnp", "dns", "is free for", "clock")
	check.Contains(t, n.diagnosis("settings", "--config", config, "--tls-cert", "alone.pem"), "fail:", "--tls-key")
	check.Equal(t, "the doctor made a state", check.Exists(n.State()), false)

	n.start()
	n.deploy("open", fmt.Sprintf(`command = "HOST=0.0.0.0 exec %s"`, testApp), `network = "host"`)
	check.Contains(t, n.diagnosis("ports", "--http", n.Addr), "ok: "+n.Addr)
	check.Contains(t, n.diagnosis("listeners", "--http", n.Addr), "warn: open listens on")
}

func TestInstallMakesASwapFileThatOnlyRootCanRead(t *testing.T) {
	t.Parallel()
	needProgram(t, "systemctl")
	n := newNode(t)
	root := filepath.Join(n.Dir, "image")
	check.OK(t, os.MkdirAll(root+filepath.Dir(systemd.SwapPath), 0o755))
	check.Contains(t, n.exits(2, "install", "--root", root, "--swap", "4MiB"), "give at least")
	check.Contains(t, n.exits(2, "install", "--root", root, "--swap", "1000TiB"), "has only")
	check.Contains(t, n.run("install", "--root", root, "--swap", "64MiB", "--print"), "What="+systemd.SwapPath)
	check.Equal(t, "a refusal or --print made files", check.Exists(root+"/etc") || check.Exists(root+systemd.SwapPath), false)

	for _, mebibytes := range []int{64, 64, 65} {
		check.Contains(t, n.exits(0, "install", "--root", root, "--swap", fmt.Sprint(mebibytes, "MiB")), "their secrets")
		info, err := os.Stat(root + systemd.SwapPath)
		check.OK(t, err)
		check.Equal(t, "its mode and size", fmt.Sprint(info.Mode(), info.Size()>>20), fmt.Sprint("-rw------- ", mebibytes))
	}
	check.Equal(t, "it is formatted", strings.Contains(readText(t, root+systemd.SwapPath), "SWAPSPACE2"), true)
	check.Equal(t, "enabled", check.Exists(root+"/etc/systemd/system/swap.target.wants/"+filepath.Base(systemd.SwapUnit.Path)), true)
}
