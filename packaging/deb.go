package main

import (
	"errors"
	"fmt"
	"strings"
)

const control = `Package: torpor
Version: %s
Architecture: %s
Maintainer: The torpor authors
Installed-Size: %d
Recommends: ca-certificates, git
Suggests: docker.io
Section: web
Priority: optional
Homepage: https://` + module + `
Description: host web apps, and run each only while it is needed
 The package starts nothing. "torpor install" makes a node a service.
`

// The scripts leave alone a service that runs some other torpor.
const (
	isOurs = `#!/bin/sh
set -e
[ -z "$DPKG_ROOT" ] && [ -d /run/systemd/system ] || exit 0
grep -qs '^ExecStart=:/usr/bin/torpor ' /etc/systemd/system/torpor.service || exit 0
`
	// The new units come second, since they are for the new binary.
	postinst = isOurs + `[ "$1" = configure ] || exit 0
if systemctl is-active --quiet torpor && ! systemctl reload torpor; then
	echo "The old torpor is still serving: see journalctl -u torpor" >&2
	exit 0
fi
/usr/bin/torpor install --refresh || echo "The service keeps its old units: run torpor install" >&2
`
	prerm = isOurs + `if [ "$1" = remove ]; then
	systemctl disable --now torpor
fi
`
)

// deb returns a package in the format of deb(5).
func (e target) deb() (file, error) {
	size := 0
	for _, f := range e.contents() {
		size += len(f.content)/1024 + 1
	}
	// With a tilde, a prerelease sorts before its release.
	version := strings.ReplaceAll(e.version, "-", "~")
	about, err := tarball("./", []file{
		{path: "control", content: fmt.Appendf(nil, control, version, e.arch, size)},
		{path: "postinst", content: []byte(postinst), mode: 0o755},
		{path: "prerm", content: []byte(prerm), mode: 0o755},
	}, e.date)
	data, noData := tarball("./usr/", e.contents(), e.date)

	deb := []byte("!<arch>\n")
	for _, member := range []file{{path: "debian-binary", content: []byte("2.0\n")}, {path: "control.tar.gz", content: about}, {path: "data.tar.gz", content: data}} {
		// name, time, user, group, mode, size
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8s%-10d`\n", member.path, e.date.Unix(), 0, 0, "100644", len(member.content))
		deb = append(deb, member.content...)
		if len(deb)%2 == 1 {
			deb = append(deb, '\n')
		}
	}
	return file{path: fmt.Sprintf("torpor_%s_%s.deb", e.version, e.arch), content: deb}, errors.Join(err, noData)
}
