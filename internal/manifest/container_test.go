package manifest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/manifest"
)

const boxed = "name = 'blog'\nimage = 'web'\n"

func TestContainerKeysAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		boxed + "dockerfile = 'Dockerfile'":                          "keep one",
		boxed + "build = 'make'":                                     "Dockerfile",
		boxed + "data.keep = ['db']":                                 "use a [[mount]]",
		boxed + "listen = 'unix'":                                    "listens on a port",
		boxed + "shm_size = 'big'":                                   "write a size",
		boxed + "limits.memory = '1KiB'":                             "at least 6MiB",
		boxed + "limits.cpu = -1":                                    "number of cores",
		boxed + "devices = ['/dev/../etc']":                          "/dev/dri",
		boxed + "tcp = [{ publish = '2222' }]":                       "is missing",
		boxed + "mount = [{ source = 'a', target = 'b' }]":           "where the container sees it",
		boxed + "mount = [{ source = '../a', target = '/b' }]":       "leaves its directory",
		boxed + "mount = [{ source = 'a', target = '/run/torpor' }]": "control socket",
		"name = 'blog'\ndockerfile = '../Dockerfile'":                "leaves its directory",
		server + "user = 'root'":                                     "is for containers",
		server + "limits.memory = 'lots'":                            "write a size",
	} {
		if _, err := parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestImageCompletesItsManifest(t *testing.T) {
	complete := func(text string, facts manifest.ImageFacts) *manifest.Manifest {
		m, err := parse(boxed + text)
		if err == nil {
			err = m.Complete(facts)
		}
		if err != nil {
			t.Fatal(err)
		}
		return m
	}
	for want, ports := range map[int][]int{3000: {3000}, 80: {80, 443}, 8080: {1, 2}} {
		if got := complete("", manifest.ImageFacts{Ports: ports}).Port; got != want {
			t.Errorf("with %v the port is %d", ports, got)
		}
	}
	m := complete("public = false\nlisten = 'none'", manifest.ImageFacts{Ports: []int{5432}, Volumes: []string{"/a-b", "/a/b/"}, StopSignal: "SIGINT"})
	mounts := []manifest.Mount{{Source: "image-volumes/a%2db", Target: "/a-b"}, {Source: "image-volumes/a-b", Target: "/a/b"}}
	if m.Ready.Check != manifest.CheckPostgres || m.Stop.Signal != "INT" || !slices.Equal(m.Mounts, mounts) {
		t.Errorf("got %+v", m)
	}
	if !complete("", manifest.ImageFacts{Volumes: []string{"/data"}}).Holds() {
		t.Error("an image that keeps its data in /data overlaps")
	}
}
