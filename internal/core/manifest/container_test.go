package manifest_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/torpor-host/torpor/internal/core/manifest"
)

const boxed = "name = 'blog'\nimage = 'web'\n"

func TestContainerKeysAreChecked(t *testing.T) {
	for text, want := range map[string]string{
		boxed + "dockerfile = 'Dockerfile'":                             "keep one",
		boxed + "build = 'make'":                                        "Dockerfile",
		boxed + "data.keep = ['db']":                                    "use a [[mount]]",
		boxed + "listen = 'unix'":                                       "listens on a port",
		boxed + "shm_size = 'big'":                                      "write a size",
		boxed + "limits.memory = '1KiB'":                                "at least 6.0 MiB",
		boxed + "limits.cpu = -1":                                       "number of cores",
		boxed + "devices = ['/dev/../etc']":                             "/dev/dri",
		boxed + "tcp = [{ publish = '2222' }]":                          "is missing",
		boxed + "mount = [{ source = 'a', target = 'b' }]":              "where the container sees it",
		boxed + "mount = [{ source = '../a', target = '/b' }]":          "leaves its directory",
		boxed + "mount = [{ source = 'a', target = '/run/torpor' }]":    "control socket",
		"name = 'blog'\ndockerfile = '../Dockerfile'":                   "leaves its directory",
		boxed + "build_target = 'live'":                                 "is for a Dockerfile",
		boxed + "working_dir = 'app'":                                   "a path in the container",
		"name = 'blog'\ndockerfile = 'D'\nbuild_args = ['A']":           "not NAME=value",
		"name = 'blog'\ndockerfile = 'D'\nbuild_args = ['A=1', 'A=2']":  "A twice",
		boxed + "build_secrets = ['A']":                                 "is for a Dockerfile",
		"name = 'blog'\ndockerfile = 'D'\nbuild_secrets = ['a=']":       "not VARIABLE or ID=VARIABLE",
		"name = 'blog'\ndockerfile = 'D'\nbuild_secrets = ['A', 'A=B']": "A twice",
		server + "plain_env = true":                                     "is for containers",
		server + "env.DATA_DIR = '/a'":                                  "torpor sets DATA_DIR itself",
		server + "network = 'bridge'":                                   `use "guarded" or "host"`,
		server + "user = 'root'":                                        "is for containers",
		server + "limits.memory = 'lots'":                               "write a size",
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

func TestContainerGetsPlainVariablesOnlyWhereTheyHarmNothing(t *testing.T) {
	const built, mounted = "name = 'blog'\ndockerfile = 'Dockerfile'\n", "mount = [{ source = 'a', target = '/a' }]\n"
	all := manifest.Env{"DATA_DIR": "/data", "HOST": "0.0.0.0", "PORT": "8080"}
	for _, tt := range []struct {
		text  string
		image manifest.ImageFacts
		want  manifest.Env
		port  int
	}{
		{boxed, manifest.ImageFacts{}, all, 8080},
		{built + mounted, manifest.ImageFacts{Volumes: []string{"/b"}}, all, 8080},
		{boxed + mounted, manifest.ImageFacts{}, manifest.Env{}, 8080},
		{boxed, manifest.ImageFacts{Volumes: []string{"/data"}}, manifest.Env{}, 8080},
		{boxed + "plain_env = true\n" + mounted, manifest.ImageFacts{}, all, 8080},
		{built + "plain_env = false", manifest.ImageFacts{}, manifest.Env{}, 8080},
		{boxed, manifest.ImageFacts{Env: manifest.Env{"DATA_DIR": "", "PORT": "3000"}}, manifest.Env{"HOST": "0.0.0.0"}, 3000},
		{boxed + "env = { HOST = 'db', PORT = 5432 }", manifest.ImageFacts{Ports: []int{8069}}, manifest.Env{"DATA_DIR": "/data", "HOST": "db", "PORT": "5432"}, 8069},
	} {
		m, err := parse(tt.text)
		if err == nil {
			err = m.Complete(tt.image)
		}
		if err != nil || !maps.Equal(m.Env, tt.want) || m.Port != tt.port || m.ForcesPlainEnv() {
			t.Errorf("%s\nwith %+v: got %+v, %v", tt.text, tt.image, m, err)
		}
	}
}
