package main

import (
	"cmp"
	"fmt"
	"slices"
)

// The chart has no background, and its colours are mid-tones that show on white and on near-black.
const (
	chartInk  = "#768390"
	chartOwn  = "#2f81f7"
	chartPeer = "#9aa4af"

	chartWidth          = 640
	chartTop            = 34
	chartRow            = 30
	barLeft, barLongest = 110, 330
)

// chart draws each contender's median rate as a bar, the fastest first. The first contender is highlighted.
func chart(all []*contender) []byte {
	ranked := slices.SortedFunc(slices.Values(all), func(a, b *contender) int { return cmp.Compare(b.rates.median(), a.rates.median()) })
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, sans-serif" font-size="14" fill=%[3]q>
<title>%[4]s</title>
<text x="%[5]d" y="18" font-weight="600">%[4]s</text>
`, chartWidth, chartTop+chartRow*len(all), chartInk, "Warm requests a second, and CPU time a request", barLeft)
	for row, c := range ranked {
		colour, weight := chartPeer, 400
		if c == all[0] {
			colour, weight = chartOwn, 700
		}
		length := barLongest * c.rates.median() / ranked[0].rates.median()
		svg = fmt.Appendf(svg, `<g transform="translate(%d %d)" font-weight="%d"><text x="-10" y="15" text-anchor="end">%s</text>`+
			`<rect width="%.1f" height="20" rx="3" fill=%q/><text x="%.1f" y="15">%s · %s</text></g>`+"\n",
			barLeft, chartTop+chartRow*row, weight, c.name, length, colour, length+8, count.format(c.rates.median()), microseconds.format(c.costs.median()))
	}
	return append(svg, "</svg>\n"...)
}
