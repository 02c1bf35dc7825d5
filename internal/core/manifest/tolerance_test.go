package manifest_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestToleranceIsACountOrAPercentageRoundedDown(t *testing.T) {
	for value, want := range map[string]int{`0`: 0, `3`: 3, `"3"`: 3, `"1%"`: 2, `"0.1%"`: 0, `"2.5%"`: 7, `"100%"`: 288} {
		m, err := parse("name = 'crm'\ncommand = 'x'\ndeploy.tolerate = " + value)
		if err != nil {
			t.Fatal(err)
		}
		if got := m.Deploy.Tolerate.Of(288); got != want {
			t.Errorf("%s of 288: got %d, want %d", value, got, want)
		}
	}
	for _, value := range []string{`-1`, `1001`, `0.5`, `true`, `"101%"`, `"%"`, `"five"`} {
		if _, err := parse("name = 'crm'\ncommand = 'x'\ndeploy.tolerate = " + value); !strings.Contains(fmt.Sprint(err), "3: deploy.tolerate") {
			t.Errorf("%s: got %v, want an error that names the key", value, err)
		}
	}
}
