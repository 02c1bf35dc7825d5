package main

import "slices"

// series holds repeated measurements of one thing. Its methods need at least one.
type series []float64

func (s series) sorted() []float64 { return slices.Sorted(slices.Values(s)) }

func (s series) median() float64 {
	sorted := s.sorted()
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// percentile returns the least value that p percent of them do not exceed, for p from 1 to 100.
func (s series) percentile(p int) float64 {
	rank := (len(s)*p + 99) / 100
	return s.sorted()[rank-1]
}
