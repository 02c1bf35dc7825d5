package docker

import (
	"fmt"
	"strings"
	"testing"
	"time"

	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/session/auth"
	"github.com/moby/buildkit/solver/pb"
	"github.com/moby/moby/api/types/registry"

	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestDockerfileIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff# syntax=docker/dockerfile:1.4\r\nFROM a\r\nRUN --mount=type=cache,target=/c <<EOF\r\nmake\r\nEOF\r\n": "<nil>",

		"# syntax=example.test/frontend\nFROM a": `Dockerfile, line 1: the syntax "example.test/frontend" is not Docker's own`,
		"FROM a\n\nRUM make":                     "Dockerfile, line 3: unknown instruction: RUM",
		"FROM a\nCOPY --owner=b . /":             "Dockerfile, line 2: unknown flag: --owner",
		"FROM a\nRUN <<EOF\nmake":                "Dockerfile, line 2: unterminated heredoc",
		"ARG A":                                  "it has no FROM",
		"":                                       "no instructions",
	} {
		dir := t.TempDir()
		check.Write(t, dir, "Dockerfile", text)
		check.Contains(t, fmt.Sprint(CheckDockerfile(dir, "Dockerfile")), want)
	}
	check.Contains(t, fmt.Sprint(CheckDockerfile(t.TempDir(), "Dockerfile")), "not among the files")
}

func TestFlagsThatAnOldEngineWouldIgnoreAreRefused(t *testing.T) {
	old, current := pb.Caps.CapSet(nil), pb.Caps.CapSet(pb.Caps.All())
	for line, want := range map[string]string{
		"COPY --exclude=.env . /":       "line 2: the Docker engine is too old for --exclude",
		"ADD --exclude=.env . /":        "line 2: the Docker engine is too old for --exclude",
		"COPY --parents a/b /":          "--parents",
		"COPY --chmod=u+x a /":          "line 2: the Docker engine is too old for a --chmod in letters",
		"COPY --link --chmod=755 a /":   "<nil>",
		"COPY --chmod=${MODE:-644} a /": "<nil>",
	} {
		stages, err := parseDockerfile([]byte("FROM a\n" + line))
		check.OK(t, err)
		check.OK(t, checkEngineCan(current, stages))
		if err = checkEngineCan(old, stages); err != nil {
			err = blame("Dockerfile", err)
		}
		check.Contains(t, fmt.Sprint(err), want)
	}
}

func TestParallelStepsPrintWholeLines(t *testing.T) {
	now := new(time.Now())
	statuses := make(chan *buildkit.SolveStatus, 3)
	statuses <- &buildkit.SolveStatus{
		Vertexes: []*buildkit.Vertex{
			{Digest: "hidden", Name: "[internal] load", Started: now}, {Digest: "a", Name: "RUN a", Started: now},
			{Digest: "b", Name: "RUN b", Started: now}, {Digest: "c", Name: "RUN c"},
		},
		Logs: []*buildkit.VertexLog{{Vertex: "a", Data: []byte("one\r\ntw")}, {Vertex: "b", Data: []byte("unended")}},
	}
	statuses <- &buildkit.SolveStatus{Logs: []*buildkit.VertexLog{{Vertex: "a", Data: []byte("o\n")}}}
	statuses <- &buildkit.SolveStatus{Vertexes: []*buildkit.Vertex{{Digest: "c", Name: "RUN c", Started: now, Completed: now, Cached: true}}}
	close(statuses)
	var printed []string
	printBuild(statuses, func(lines []string) { printed = append(printed, lines...) })
	check.Equal(t, "lines", strings.Join(printed, "|"), "#1 RUN a|#2 RUN b|#1 one|#1 two|#3 RUN c|#3 CACHED|#2 unended")
}

func TestBuildGetsOnlyTheLoginOfTheRegistryThatItAsksFor(t *testing.T) {
	server := loginServer{config: userConfig{Auths: map[string]registry.AuthConfig{
		hubKey: {Auth: "YW5uOmh1Yg=="}, "tokens.test": {Username: "x", IdentityToken: "token"},
	}}}
	for host, want := range map[string]string{"registry-1.docker.io": "ann:hub", "tokens.test": ":token", "other.test": ":"} {
		login, err := server.Credentials(t.Context(), &auth.CredentialsRequest{Host: host})
		check.OK(t, err)
		check.Equal(t, host, login.Username+":"+login.Secret, want)
	}
}
