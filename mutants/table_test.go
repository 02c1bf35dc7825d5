package main

import "testing"

func TestEveryMutantStillMatchesItsFileOnce(t *testing.T) {
	for _, m := range mutants {
		if _, err := m.apply(".."); err != nil {
			t.Errorf("%s: %v", m.name, err)
		}
	}
}
