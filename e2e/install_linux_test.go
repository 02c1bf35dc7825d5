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
)

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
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
	contains(t, printed, "Type=notify", "upgrade --state "+n.State(), "domain = 'one.localhost'")
	equal(t, "--print made files", exists(root), false)
	n.run(settings...)
	contains(t, printed, readText(t, root+systemd.UnitPath))
	equal(t, "enabled", exists(root+"/etc/systemd/system/multi-user.target.wants/torpor.service"), true)
	here, err := os.Getwd()
	must(t, err)
	contains(t, readText(t, config), filepath.Join(here, "relative"), "no_cgroups = true")

	edited := readText(t, config) + "# Mine.\nkeep-releases = 3\n"
	write(t, root, systemd.ConfigPath, edited)
	n.run(settings...)
	equal(t, "the config after the same command", readText(t, config), edited)
	n.run("install", "--root", root, "--domain", "two.localhost")
	equal(t, "the config after another", readText(t, config), strings.Replace(edited, "one.", "two.", 1))

	must(t, os.Mkdir(odd, 0o755))
	n.Flags = append(n.Flags, "--config", config)
	n.start()
	contains(t, *n.deploy("blog", fmt.Sprintf("mount = [{ source = %q }]", odd)).status().URL, "blog.two.localhost")

	write(t, root, systemd.ConfigPath, "domian = 'typo'\n")
	contains(t, n.exits(2, settings...), "torpor.toml", "domian")
	equal(t, "a config that is wrong", readText(t, config), "domian = 'typo'\n")
}

// diagnosis returns one check's findings, as in "warn: DETAIL".
func (n *node) diagnosis(check string, args ...string) (findings string) {
	n.t.Helper()
	r := n.Try("", append([]string{"doctor", "--json", "--api", "off"}, args...)...)
	report := decode[doctor.Report](n.t, r.Stdout)
	failed := slices.ContainsFunc(report.Findings, func(f doctor.Finding) bool { return f.Verdict == doctor.Fail })
	equal(n.t, "exit status 1, and ok", [2]bool{r.Status == 1, report.OK}, [2]bool{failed, !failed})
	for _, f := range report.Findings {
		equal(n.t, f.Detail+" has a remedy", f.Remedy != "", f.Verdict != doctor.OK)
		if f.Check == check {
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
	must(t, err)
	defer func() { _ = taken.Close() }()
	config := write(t, n.Dir, "config.toml", fmt.Sprintf("http = %q\napi = 'off'\n", taken.Addr()))
	contains(t, n.diagnosis("ports", "--config", config), "fail: another program listens on "+taken.Addr().String())
	contains(t, n.Try("", "doctor", "--config", config).Stdout,
		"none is running", "cgroups", "landlock", "cannot be reached", "-> `ss -ltnp", "dns", "is free for", "clock")
	contains(t, n.diagnosis("settings", "--config", config, "--tls-cert", "alone.pem"), "fail:", "--tls-key")
	equal(t, "the doctor made a state", exists(n.State()), false)

	n.start()
	n.deploy("open", fmt.Sprintf(`command = "HOST=0.0.0.0 exec %s"`, testApp), `network = "host"`)
	contains(t, n.diagnosis("ports", "--http", n.Addr), "ok: "+n.Addr)
	contains(t, n.diagnosis("listeners", "--http", n.Addr), "warn: open listens on")
}
