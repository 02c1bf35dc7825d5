package docker

import (
	"maps"
	"runtime"
	"strings"
	"testing"
)

func TestWhatTheClassicBuilderWouldSkipIsRefusedByLine(t *testing.T) {
	for text, want := range map[string]string{
		"FROM a\nRUN <<EOF\nmake\nEOF":                          "line 2: a heredoc",
		"FROM a\r\nrun cat <<-'END' >/f\r\nEND":                 "line 2: a heredoc",
		"FROM a\nRUN true && \\\n# note\n\n  cat << EOF\nEOF":   "line 2: a heredoc",
		"FROM a\nCOPY --chown=1 <<EOF /f\nEOF":                  "line 2: a heredoc",
		"FROM a\nONBUILD RUN <<EOF\nEOF":                        "line 2: a heredoc",
		"\ufeffFROM a\n\nCOPY --from=b \\\n --exclude=.env . /": "line 3: COPY --exclude",
		"#escape=`\nFROM a\nCOPY `\n --parents a/b /":           "line 3: COPY --parents",
		"FROM a\nRUN --mount=type=secret,id=k make":             "line 2: RUN --mount",
		"FROM a\nADD --checksum=sha256:0 http://a.test/f /":     "line 2: ADD --checksum",
		"FROM a\nADD https://a.test/b.git#main /src":            "line 2: ADD of a Git repository",
		"# syntax=example.test/other\nFROM a":                   "line 1: another syntax",
		"FROM a\nARG TARGETARCH\nFROM b:${TARGETARCH}":          "line 3: an undeclared $TARGETARCH",
	} {
		if _, err := readDockerfile(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestOrdinaryDockerfilePassesAndGetsThePlatformThatItAsksFor(t *testing.T) {
	args, err := readDockerfile(`# syntax=docker/dockerfile:1
ARG BUILDPLATFORM
FROM --platform=$BUILDPLATFORM a AS build
# RUN <<EOF
ARG TARGETARCH TARGETOS=other
RUN echo "a <<b" 'c <<d' $(( 1 << 2 )) && bash -c 'cat <<<x' && make --jobs=2
RUN ["sh", "-c", "cat <<EOF"]
COPY --from=b --chown=1:1 a.git /
ADD https://a.test/b.github.tar /
HEALTHCHECK --interval=5s CMD true`)
	if want := map[string]string{"BUILDPLATFORM": "linux/" + runtime.GOARCH, "TARGETARCH": runtime.GOARCH}; err != nil || !maps.Equal(args, want) {
		t.Errorf("got %v, %v; want %v", args, err, want)
	}
}

func FuzzDockerfileIsReadWithoutPanic(f *testing.F) {
	f.Add("# escape=`\nFROM a\nONBUILD RUN --a `\n <<b")
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := readDockerfile(text); err != nil && !strings.HasPrefix(err.Error(), "line ") {
			t.Errorf("got %v, which names no line", err)
		}
	})
}
