package envfile_test

import (
	"testing"

	"github.com/torpor-host/torpor/internal/core/envfile"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

func TestExportsThatWereWrittenForAShellAreRead(t *testing.T) {
	got, err := envfile.Parse(".env", []byte(`export A='it'\''s !$B \!'`+"\n"+`export B=''\'''`+"\n"))
	check.OK(t, err)
	check.Equal(t, "variables", got, map[string]string{"A": `it's !$B \!`, "B": "'"})
}
