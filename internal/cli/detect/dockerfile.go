package detect

import "regexp"

var (
	exposes = regexp.MustCompile(`(?im)^[ \t]*EXPOSE[ \t]+\S`)
	// needsBuildKit matches what the engine's classic builder does not understand.
	needsBuildKit = regexp.MustCompile(`(?im)^[ \t]*(?:RUN[ \t]+(?:--mount|<<)|(?:COPY|ADD)[ \t].*--(?:link|chmod))`)
)

func dockerfile(p *project) *plan {
	pl, text := &plan{kind: "Dockerfile", dockerfile: "Dockerfile"}, p.text("Dockerfile")
	if !exposes.MatchString(text) && !readsPort.MatchString(text) && !anyMatch(p.sources, readsPort) {
		pl.warnf("the Dockerfile has no EXPOSE: unless its base image does, make the server listen on $PORT, or name its port with a line like port = 3000")
	}
	if needsBuildKit.MatchString(text) {
		pl.warnf("the Dockerfile needs BuildKit: build it with `docker build -t NAME .`, and write image = \"NAME\" in place of dockerfile")
	}
	return pl
}
