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

// hibernationChart draws, for each app, its memory and its time to the first byte when always on, asleep and hibernating.
func hibernationChart(all []*hibernator) []byte {
	const width, rowHeight, appHeight, longest = 760, 18, 70, 190
	const memoryLeft, timeLeft = 180, 480
	var mostMemory, mostTime float64
	for _, h := range all {
		mostMemory, mostTime = max(mostMemory, h.awakeMiB), max(mostTime, h.cold.median())
	}
	svg := fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="system-ui, sans-serif" font-size="13" fill=%[3]q>
<title>Memory and time to the first byte, for apps that are always on, asleep and hibernating</title>
<g font-size="14" font-weight="600"><text x="%[4]d" y="18">Memory while idle</text><text x="%[5]d" y="18">Time to the first byte</text></g>
`, width, chartTop+appHeight*len(all)-10, chartInk, memoryLeft, timeLeft)
	for n, h := range all {
		top := chartTop + appHeight*n
		svg = fmt.Appendf(svg, `<text y="%d" font-size="14" font-weight="600">%s</text>`+"\n", top+rowHeight+12, h.title)
		for row, r := range []struct {
			phase, colour string
			weight        int
			memory, time  float64
		}{
			{"always on", chartPeer, 400, h.awakeMiB, h.awake.median()},
			{"asleep", chartPeer, 400, 0, h.cold.median()},
			{"hibernating", chartOwn, 700, h.hibernatingMiB, h.resumed.median()},
		} {
			bar := func(left int, share float64, label string) string {
				return fmt.Sprintf(`<rect x="%d" width="%.1f" height="14" rx="2" fill=%q/><text x="%.1f" y="12">%s</text>`,
					left, longest*share, r.colour, float64(left)+longest*share+6, label)
			}
			svg = fmt.Appendf(svg, `<g transform="translate(0 %d)" font-weight="%d"><text x="%d" y="12" text-anchor="end">%s</text>%s%s</g>`+"\n",
				top+rowHeight*row, r.weight, memoryLeft-10, r.phase,
				bar(memoryLeft, r.memory/mostMemory, count.format(r.memory)+" MiB"), bar(timeLeft, r.time/mostTime, count.format(r.time)+" ms"))
		}
	}
	return append(svg, "</svg>\n"...)
}
