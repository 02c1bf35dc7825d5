package fakenode

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/torpor-host/torpor/internal/data/snapshot"
	"github.com/torpor-host/torpor/internal/server/api/types"
	"github.com/torpor-host/torpor/internal/testkit/check"
)

// Ledger is an app that keeps numbers and a note in its data directory, in the files
// "numbers" and "note", and no record. Its migration changes the sign of every number.
type Ledger struct{ *App }

// Ledger deploys a ledger.
func (n *Node) Ledger(appName string, settings ...string) Ledger {
	n.t.Helper()
	l := Ledger{n.App(appName)}
	l.TurnOn("stateless")
	l.Configure(settings...)
	l.Deploy()
	return l
}

// Store has the instance store numbers.
func (l Ledger) Store(numbers ...int) {
	l.t.Helper()
	for _, number := range numbers {
		Served(l.t, l.Post(fmt.Sprint("/append?file=numbers&word=", number), ""))
	}
}

// Jot adds a word to the instance's note.
func (l Ledger) Jot(word string) {
	l.t.Helper()
	Served(l.t, l.Post("/append?file=note&word="+word, ""))
}

// AssertHas checks what the instance says that it has.
func (l Ledger) AssertHas(numbers, note string) {
	l.t.Helper()
	check.Equal(l.t, "numbers of "+l.Name, l.Visit("/read?file=numbers").Body, numbers)
	check.Equal(l.t, "note of "+l.Name, l.Visit("/read?file=note").Body, note)
}

// Snapshots returns the instance's snapshots of one kind.
func (a *App) Snapshots(kind snapshot.Kind) []types.Snapshot {
	a.t.Helper()
	all := check.Decode[types.Snapshots](a.t, a.Node.Run("data", "ls", a.Name, "--json")).Snapshots
	return slices.DeleteFunc(all, func(s types.Snapshot) bool { return s.Kind != string(kind) })
}

func (s scripted) readWords(file string) []string {
	text, _ := os.ReadFile(filepath.Join(s.env["DATA_DIR"], file)) // A missing file counts as empty.
	return strings.Fields(string(text))
}

func (s scripted) writeWords(file string, words []string) {
	if err := os.WriteFile(filepath.Join(s.env["DATA_DIR"], file), []byte(strings.Join(words, " ")), 0o644); err != nil {
		s.node.t.Error(err)
	}
}

func (s scripted) negateNumbers() {
	numbers := s.readWords("numbers")
	for i, number := range numbers {
		numbers[i] = strings.TrimPrefix("-"+number, "--")
	}
	if len(numbers) > 0 {
		s.writeWords("numbers", numbers)
	}
}
