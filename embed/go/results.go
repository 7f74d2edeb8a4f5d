package seqport

// #include <seqport.h>
import "C"

import (
	"strings"
	"unsafe"
)

// A Result is the translation of one text.
type Result struct {
	Text         string
	Warnings     []string // reasons to doubt it, such as "number_changed"; see docs/text.md
	Truncated    bool     // the output met the length limit, or the source was cut
	Score        float64
	TokenIDs     []int64  // without the start and end ids
	Alternatives []Result // the next best outputs, under NBest
}

func copyResults(results *C.seqport_results) []Result {
	var copies []Result
	for i, count := C.size_t(0), C.seqport_results_count(results); i < count; i++ {
		var length C.size_t
		ids := (*int64)(C.seqport_results_ids(results, i, &length))
		copies = append(copies, Result{
			Text:         C.GoString(C.seqport_results_text(results, i)),
			Warnings:     strings.Fields(C.GoString(C.seqport_results_warnings(results, i))),
			Truncated:    C.seqport_results_truncated(results, i) != 0,
			Score:        float64(C.seqport_results_score(results, i)),
			TokenIDs:     append([]int64(nil), unsafe.Slice(ids, length)...),
			Alternatives: copyResults(C.seqport_results_alternatives(results, i)),
		})
	}
	return copies
}
