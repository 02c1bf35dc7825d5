package manifest_test

import (
	"fmt"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

const (
	aContainer = "name = 'shop-web'\nimage = 'i'\n"
	aService   = aContainer + "project = 'shop'\nnetworks = [{ name = 'default' }]\n"
)

func TestBadProjectsAndContainerOptionsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"name = 'shop'\nproject = 'shop'\ncommand = 'x'":                                    "a project runs nothing itself",
		"name = 'a'\nproject = 'shop'\ncommand = 'x'":                                       "is for containers",
		"name = 'a'\ncommand = 'x'\ncontainer.init = true":                                  "is for containers",
		"name = 'a'\ncommand = 'x'\nstop.signal = 'PWR'":                                    "stop.signal",
		aContainer + "project = 'shop'":                                                     "networks is missing",
		aContainer + "mount = [{ app = 'db', source = 'a', target = '/a' }]":                "is for a service of a project",
		aContainer + "project = 'shop'\nnetworks = [{ name = 'a', subnet = '8.8.8.0/24' }]": "private IPv4 range",
		aContainer + "project = 'shop'\nnetworks = [{ name = 'a', address = '10.0.0.2' }]":  "give the network a subnet",
		aService + "needs = ['shop']":                                                       "cycle",
		aService + "ready.check = 'exit'":                                                   "no HTTP port",
		aContainer + "container.labels = ['host.torpor.owner=x']":                           "container.labels",
		aContainer + "container.ulimits = ['nofile=many']":                                  "nofile=1024:4096",
		aContainer + "container.network = 'container:other'":                                "container.network",
		aContainer + "udp = [{ port = 53 }]":                                                "udp.publish",
		aContainer + "paths = []":                                                           "paths has 0 items",
	} {
		_, err := manifest.Parse(manifest.File, []byte(text))
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestOnlyWhatWidensAContainersPowersNeedsLeave(t *testing.T) {
	for keys, want := range map[string]string{
		"container = { cap_drop = ['ALL'], cap_add = ['CAP_CHOWN', 'setuid'], no_new_privileges = true, network = 'none' }": "[]",
		"container = { cap_add = ['CHOWN', 'ALL'], privileged = true }":                                                     "[cap_add privileged]",
		"container = { sysctls = ['a=1'], security_opt = ['seccomp=unconfined'], network = 'host' }":                        "[sysctls security_opt host_network]",
		"project = 'shop'\nnetworks = [{ name = 'a', subnet = '10.0.0.0/24' }]":                                             "[subnet]",
	} {
		m, err := manifest.Parse(manifest.File, []byte(aContainer+keys))
		check.OK(t, err)
		check.Equal(t, keys, fmt.Sprint(m.Powers()), want)
	}
}

func TestPathsAdmitNoOtherSpellingOfAPath(t *testing.T) {
	m := manifest.Manifest{Paths: []string{"/", "/api/*"}}
	for path, want := range map[string]bool{"/": true, "/api/a": true, "/admin": false, "/api/../admin": false} {
		check.Equal(t, path, m.ServesPath(path, path), want)
	}
}
