package compose

import (
	"os"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/torpor-host/torpor/internal/core/fault"
	"github.com/torpor-host/torpor/internal/core/textfile"
)

// misplaced matches a line in which a character that looks like a space stands where YAML needs one: in the
// indentation, or after a key or a list's dash. A tab is wrong only in the indentation.
var misplaced = regexp.MustCompile(`^ *(\t)\s*[^\s#]|^ *(?:-|(?:- +)?[\w.-]+:)? *([^\S\t\r\n ]|[\p{Zs}\x{200B}\x{FEFF}])`)

// keyPath matches the path of a key in the loader's errors, such as services.web.ports.0.
var keyPath = regexp.MustCompile(`\b(?:services|networks|volumes|secrets|configs)(?:\.[\w-]+)+`)

// unknownKey matches the name in the loader's error for a key that Compose does not have.
var unknownKey = regexp.MustCompile(`additional properties '([^']+)'`)

// plainly rewrites the loader's other words for such a key.
var plainly = strings.NewReplacer("false schema", "is not a key that Compose has")

// explain returns the loader's error with the line at fault, and with its cause if that is a character that cannot be seen.
func explain(files []string, cause error) error {
	for _, file := range files {
		if len(files) > 1 && !strings.Contains(cause.Error(), file) {
			continue
		}
		data, err := os.ReadFile(file)
		if err != nil {
			break
		}
		text, err := textfile.Decode(file, data)
		if err != nil {
			return err
		}
		if line, what := findMisplaced(text); line > 0 {
			return textfile.Errorf(file, line, "there is %s where YAML needs a plain space: replace it", what)
		}
		if line := findKey(text, cause.Error()); line > 0 {
			return textfile.Errorf(file, line, "%s", plainly.Replace(strings.TrimPrefix(cause.Error(), "validating "+file+": ")))
		}
	}
	return fault.Invalid.Errorf("read %s: %w", strings.Join(files, " and "), cause)
}

// findMisplaced returns the first line that has a misplaced character, and the character's name. It returns zero if there is none.
func findMisplaced(text string) (line int, what string) {
	isValid := yaml.Unmarshal([]byte(text), new(yaml.Node)) == nil
	for n, content := range strings.Split(text, "\n") {
		switch found := misplaced.FindStringSubmatch(content); {
		case found == nil, found[2] == " ":
		case found[1] != "" && isValid: // The tab is in a block of text.
		case found[1] != "":
			return n + 1, "a tab"
		case found[2] == "\u00a0":
			return n + 1, "a no-break space"
		default:
			return n + 1, "the character " + strconv.QuoteToASCII(found[2])
		}
	}
	return 0, ""
}

// findKey returns the line of the key that an error names, or zero.
func findKey(text, problem string) (line int) {
	var root yaml.Node
	if yaml.Unmarshal([]byte(text), &root) != nil || len(root.Content) == 0 {
		return 0
	}
	steps := strings.FieldsFunc(keyPath.FindString(problem), func(r rune) bool { return r == '.' })
	if found := unknownKey.FindStringSubmatch(problem); found != nil {
		steps = append(steps, found[1])
	}
	node := root.Content[0]
	for _, step := range steps {
		for n := 0; node.Kind == yaml.MappingNode && n+1 < len(node.Content); n += 2 {
			if node.Content[n].Value == step {
				line, node = node.Content[n].Line, node.Content[n+1]
				break
			}
		}
	}
	return line
}
