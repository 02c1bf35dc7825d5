package detect

import "regexp"

var (
	exposes = regexp.MustCompile(`(?im)^[ \t]*EXPOSE[ \t]+\S`)
	// developmentStart matches a start script that runs a server which is meant for a developer's own machine.
	developmentStart = regexp.MustCompile(`(?:^|[\s/])(?:nodemon|ts-node-dev|tsx watch|--watch|vite|parcel|webpack-dev-server|` +
		`(?:ng|webpack|vue-cli-service) serve|react-scripts start|\w+ (?:dev|develop))(?:\s|$)`)
	mountsSecret = regexp.MustCompile(`--mount=\S*type=secret`)
)

func dockerfile(p *project) *plan {
	pl, text := &plan{kind: "Dockerfile", dockerfile: "Dockerfile"}, p.text("Dockerfile")
	if !exposes.MatchString(text) && !readsPort.MatchString(text) && !anyMatch(p.sources, readsPort) {
		pl.warnf("the Dockerfile has no EXPOSE: unless its base image does, make the server listen on $PORT, or name its port with a line like port = 3000")
	}
	if mountsSecret.MatchString(uncommented(text)) {
		pl.warnf("the Dockerfile mounts a secret: set it with `torpor env set`, and name it with a line like build_secrets = [\"ID=VARIABLE\"]")
	}
	return pl
}
