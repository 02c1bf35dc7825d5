package main

import "testing"

func TestEveryMutantStillMatchesItsFileOnce(t *testing.T) {
	for _, m := range mutants {
		if _, err := mutatedSources("..", []mutant{m}); err != nil {
			t.Error(err)
		}
	}
}

// A mutant is switched on by its name, and the empty name switches on none.
func TestEveryMutantHasANameOfItsOwn(t *testing.T) {
	taken := map[string]bool{"": true}
	for _, m := range mutants {
		if taken[m.name] {
			t.Errorf("the name %q is taken", m.name)
		}
		taken[m.name] = true
	}
}
