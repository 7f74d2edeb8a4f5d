package seqport

// #include <seqport.h>
import "C"

import "runtime/cgo"

// An outcome is how a submitted call ended.
type outcome struct {
	results []Result
	err     error
}

//export seqportGoFinish
func seqportGoFinish(context C.uintptr_t, results *C.seqport_results, failure *C.seqport_error) {
	defer C.seqport_results_free(results)
	handle := cgo.Handle(context)
	defer handle.Delete()
	handle.Value().(chan outcome) <- outcome{copyResults(results), takeError(failure)}
}

//export seqportGoLog
func seqportGoLog(context C.uintptr_t, line *C.char) {
	if log := cgo.Handle(context).Value().(func(string)); log != nil {
		log(C.GoString(line))
	}
}
