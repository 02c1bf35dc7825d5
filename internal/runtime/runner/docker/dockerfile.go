package docker

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// The node builds with the engine's classic builder. From Docker 23 on, that accepts much of
// BuildKit's syntax and then ignores it, so the node reads a Dockerfile first and refuses such syntax.

// classicFlags lists the flags that the classic builder honours, for each
// instruction that has other flags under BuildKit.
var classicFlags = map[string][]string{"RUN": nil, "COPY": {"from", "chown"}, "ADD": {"chown"}, "FROM": {"platform"}}

// platformArgs are the arguments that BuildKit defines by itself, and the classic builder leaves empty.
var platformArgs = map[string]string{
	"TARGETPLATFORM": "linux/" + runtime.GOARCH, "TARGETOS": "linux", "TARGETARCH": runtime.GOARCH, "TARGETVARIANT": "",
	"BUILDPLATFORM": "linux/" + runtime.GOARCH, "BUILDOS": "linux", "BUILDARCH": runtime.GOARCH, "BUILDVARIANT": "",
}

var (
	directive      = regexp.MustCompile(`^#\s*([A-Za-z]\w*)\s*=\s*(.*?)\s*$`)
	standardSyntax = regexp.MustCompile(`^(docker\.io/)?docker/dockerfile(-upstream)?([:@].*)?$`)
	// quoted matches text in which "<<" does not begin a heredoc: an escaped
	// character, a string, or shell arithmetic.
	quoted      = regexp.MustCompile(`\\.|'[^']*'|"(\\.|[^"\\])*"|\(\(.*?\)\)`)
	heredoc     = regexp.MustCompile(`(^|\s)\d*<<-?\s*[^<\s]`)
	gitSource   = regexp.MustCompile(`(^|[\s"])(git@|git://|ssh://|https?://[^\s"]+\.git([#?\s"]|$))`)
	argumentUse = regexp.MustCompile(`\$\{?(\w+)`)
)

// instruction is one instruction of a Dockerfile, with its continuation lines joined.
type instruction struct {
	line       int
	verb, rest string
}

// readDockerfile refuses a Dockerfile that the classic builder would not build as it is written.
// It returns the values of the [platformArgs] that the file declares.
func readDockerfile(text string) (map[string]string, error) {
	instructions, err := splitInstructions(text)
	if err != nil {
		return nil, err
	}
	args := make(map[string]string)
	var global []string // the arguments that are declared before the first stage
	var inStage bool
	for _, in := range instructions {
		if err := in.check(global); err != nil {
			return nil, fmt.Errorf("line %d: %w", in.line, err)
		}
		inStage = inStage || in.verb == "FROM"
		if in.verb != "ARG" {
			continue
		}
		for declared := range strings.FieldsSeq(in.rest) {
			if value, ok := platformArgs[declared]; ok {
				args[declared] = value
			}
			key, _, _ := strings.Cut(declared, "=")
			if !inStage {
				global = append(global, key)
			}
		}
	}
	return args, nil
}

func splitInstructions(text string) (all []instruction, _ error) {
	escape, atTop := `\`, true
	var joined strings.Builder
	var first int // the line on which joined begins, or zero between instructions
	for i, line := range strings.Split(strings.TrimPrefix(text, "\ufeff")+"\n", "\n") {
		trimmed := strings.TrimSpace(line)
		found := directive.FindStringSubmatch(trimmed)
		atTop = atTop && found != nil
		switch {
		case atTop && strings.EqualFold(found[1], "escape"):
			escape = found[2]
		case atTop && strings.EqualFold(found[1], "syntax") && !standardSyntax.MatchString(found[2]):
			return nil, fmt.Errorf("line %d: %w", i+1, needsBuildKit("another syntax", "remove the line"))
		}
		if trimmed == "" || trimmed[0] == '#' {
			continue
		}
		if first == 0 {
			first = i + 1
		}
		part, continues := strings.CutSuffix(strings.TrimRight(line, " \t\r"), escape)
		joined.WriteString(part)
		if !continues {
			all = append(all, newInstruction(first, joined.String()))
			first = 0
			joined.Reset()
		}
	}
	if first != 0 {
		all = append(all, newInstruction(first, joined.String()))
	}
	return all, nil
}

func newInstruction(line int, text string) instruction {
	words := strings.Fields(text)
	if len(words) > 1 && strings.EqualFold(words[0], "ONBUILD") {
		words = words[1:]
	}
	if len(words) == 0 {
		return instruction{line: line}
	}
	return instruction{line: line, verb: strings.ToUpper(words[0]), rest: strings.Join(words[1:], " ")}
}

// check refuses an instruction that needs BuildKit. global lists the arguments
// that are declared before the first stage.
func (in instruction) check(global []string) error {
	honoured, hasOthers := classicFlags[in.verb]
	if !hasOthers {
		return nil
	}
	for word := range strings.FieldsSeq(in.rest) {
		flag, isFlag := strings.CutPrefix(word, "--")
		if !isFlag || flag == "" {
			break
		}
		flag, _, _ = strings.Cut(flag, "=")
		if !slices.Contains(honoured, flag) {
			return needsBuildKit(fmt.Sprintf("%s --%.40s", in.verb, flag), "do without it")
		}
	}
	switch {
	case in.verb == "FROM":
		return checkPlatformUse(in.rest, global)
	case heredoc.MatchString(quoted.ReplaceAllString(in.rest, "_")):
		return needsBuildKit("a heredoc", "put its text in a file")
	case in.verb == "ADD" && gitSource.MatchString(in.rest):
		return needsBuildKit("ADD of a Git repository", "use RUN git clone")
	}
	return nil
}

func checkPlatformUse(from string, global []string) error {
	for _, use := range argumentUse.FindAllStringSubmatch(from, -1) {
		if _, automatic := platformArgs[use[1]]; automatic && !slices.Contains(global, use[1]) {
			return needsBuildKit("an undeclared $"+use[1], "put `ARG "+use[1]+"` above the first FROM")
		}
	}
	return nil
}

func needsBuildKit(what, remedy string) error {
	return fmt.Errorf("%s needs BuildKit, and torpor builds with Docker's classic builder: %s, or run `docker build` yourself and deploy with `image`", what, remedy)
}
