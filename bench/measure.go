package main

import (
	"fmt"
	"math"
	"slices"
)

// unit is the format of a kind of figure.
type unit string

const (
	count        unit = "%.0f"
	fraction     unit = "%.2f"
	times        unit = "%.2fx"
	percent      unit = "%.2f%%"
	seconds      unit = "%.2f s"
	milliseconds unit = "%.2f ms"
	microseconds unit = "%.1f µs"
	throughput   unit = "%.0f MiB/s"
	bytesEach    unit = "%.0f B"
	mebibytes    unit = "%.1f MiB"
)

func (u unit) format(value float64) string {
	if math.IsNaN(value) {
		return "-"
	}
	return fmt.Sprintf(string(u), value)
}

func (u unit) formatSigned(value float64) string {
	if value >= 0 {
		return "+" + u.format(value)
	}
	return u.format(value)
}

func (u unit) formatRange(s series) string {
	return fmt.Sprintf(" (%s to %s)", u.format(slices.Min(s)), u.format(slices.Max(s)))
}

// measure is torpor's figure beside the baseline's. A figure that this system
// cannot give is NaN.
type measure struct {
	name                       string
	unit                       unit
	figure, baseline           float64
	figureRange, baselineRange string // empty for single figures
	comparison                 string
	target                     string // empty if there is none
	met                        bool
}

// compare compares two figures by their difference.
func compare(name string, u unit, figure, baseline float64) measure {
	return measure{name: name, unit: u, figure: figure, baseline: baseline, comparison: u.formatSigned(figure - baseline)}
}

// compareMedians compares two series of milliseconds by the ratio of their medians.
func compareMedians(name string, u unit, figures, baselines series) measure {
	m := compare(name, u, figures.median(), baselines.median())
	m.comparison = times.format(m.figure / m.baseline)
	if !math.IsNaN(m.figure) {
		m.figureRange, m.baselineRange = u.formatRange(figures), u.formatRange(baselines)
	}
	return m
}

// compareTypical compares two series of milliseconds by the difference of their medians.
func compareTypical(name string, figures, baselines series) measure {
	m := compareMedians(name, milliseconds, figures, baselines)
	m.comparison = milliseconds.formatSigned(m.figure - m.baseline)
	return m
}

// notMeasured stands for a figure that needs a program which the machine lacks.
func notMeasured(name string) measure { return compare(name, count, math.NaN(), math.NaN()) }

func (m measure) atMost(limit float64) measure {
	m.target, m.met = "at most "+m.unit.format(limit), m.figure <= limit
	return m
}

func (m measure) under(limit float64) measure {
	m.target, m.met = "under "+m.unit.format(limit), m.figure < limit
	return m
}

func (m measure) atMostOver(margin float64) measure {
	m.target, m.met = "at most "+m.unit.formatSigned(margin), m.figure-m.baseline <= margin
	return m
}

func (m measure) ratioAtLeast(ratio float64) measure {
	m.target, m.met = "at least "+times.format(ratio), m.figure/m.baseline >= ratio
	return m
}

func (m measure) ratioAtMost(ratio float64) measure {
	m.comparison = times.format(m.figure / m.baseline)
	m.target, m.met = "at most "+times.format(ratio), m.figure/m.baseline <= ratio
	return m
}

func (m measure) soonerBy(factor float64) measure {
	m.target, m.met = "at least "+times.format(factor), m.baseline/m.figure >= factor
	return m
}

func (m measure) shareAtMost(limit float64) measure {
	share := 100 * m.figure / m.baseline
	m.comparison = percent.format(share)
	m.target, m.met = "at most "+percent.format(limit), share <= limit
	return m
}

func (m measure) verdict() string {
	switch {
	case math.IsNaN(m.figure):
		return "not measured"
	case m.target == "":
		return ""
	case m.met:
		return "met"
	}
	return "MISSED"
}

// alone is a figure that has no baseline.
func alone(name string, u unit, figure float64) measure { return compare(name, u, figure, math.NaN()) }
