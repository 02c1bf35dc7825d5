package main

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/torpor-host/torpor/internal/cli/cli"
)

// makeManual returns all that is installed beside the binary.
func makeManual(version string, date time.Time) ([]file, error) {
	root := cli.Commands()
	var bash, zsh, fish bytes.Buffer
	license, err := os.ReadFile("LICENSE")
	err = errors.Join(err, root.GenBashCompletionV2(&bash, true), root.GenZshCompletion(&zsh), root.GenFishCompletion(&fish, true))
	pages, noPages := manPages(root, doc.GenManHeader{Section: "1", Source: "torpor " + version, Manual: "torpor", Date: &date})
	return append(pages,
		file{path: "share/bash-completion/completions/torpor", content: bash.Bytes()},
		file{path: "share/zsh/vendor-completions/_torpor", content: zsh.Bytes()},
		file{path: "share/fish/vendor_completions.d/torpor.fish", content: fish.Bytes()},
		file{path: "share/doc/torpor/copyright", content: license},
	), errors.Join(err, noPages)
}

// manPages returns the pages of a command and of those below it.
func manPages(cmd *cobra.Command, header doc.GenManHeader) ([]file, error) {
	cmd.DisableAutoGenTag = true
	var page bytes.Buffer
	err := doc.GenMan(cmd, new(header), &page) // It fills in the header's title.
	packed, notPacked := compress(page.Bytes())
	pages := []file{{path: "share/man/man1/" + strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1.gz", content: packed}}
	for _, below := range cmd.Commands() {
		if below.IsAvailableCommand() {
			more, failure := manPages(below, header)
			pages, err = append(pages, more...), errors.Join(err, failure)
		}
	}
	return pages, errors.Join(err, notPacked)
}
