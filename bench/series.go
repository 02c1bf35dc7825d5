package main

import "slices"

// series holds repeated measurements of one thing. Its methods need at least one.
type series []float64

func (s series) sorted() []float64 { return slices.Sorted(slices.Values(s)) }

func (s series) median() float64 {
	sorted := s.sorted()
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) mean() (mean float64) {
	for _, value := range s {
		mean += value / float64(len(s))
	}
	return mean
}

// p99 returns the 99th percentile.
func (s series) p99() float64 {
	rank := (len(s)*99 + 99) / 100
	return s.sorted()[rank-1]
}
