package seqport

// #include <stdint.h>
// #include <stdlib.h>
import "C"

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
)

// arguments converts the Go values of one call to C. It owns their C memory until free is called,
// and keeps the first error, which the caller must check before it uses any of them.
type arguments struct {
	memory []unsafe.Pointer
	err    error
}

func (a *arguments) count(name string, value int) C.int32_t {
	if value < 0 || value > math.MaxInt32 {
		a.refuse("%s must be from 0 to %d, not %d", name, math.MaxInt32, value)
	}
	return C.int32_t(value)
}

func (a *arguments) text(name, value string) *C.char {
	if strings.ContainsRune(value, 0) { // C would take it for the end of the text
		a.refuse("%s: contains a NUL", name)
	}
	text := C.CString(value)
	a.memory = append(a.memory, unsafe.Pointer(text))
	return text
}

// texts returns an array in C memory, since a struct that is passed to C may not point to Go's.
func (a *arguments) texts(name string, values []string) **C.char {
	if len(values) == 0 {
		return nil
	}
	texts := make([]*C.char, len(values))
	for i, value := range values {
		texts[i] = a.text(fmt.Sprintf("%s %d", name, i+1), value)
	}
	size := len(texts) * int(unsafe.Sizeof(texts[0]))
	array := C.CBytes(unsafe.Slice((*byte)(unsafe.Pointer(&texts[0])), size))
	a.memory = append(a.memory, array)
	return (**C.char)(array)
}

func (a *arguments) refuse(format string, values ...any) {
	if a.err == nil {
		a.err = &Error{ErrInvalidArgument, fmt.Sprintf(format, values...)}
	}
}

func (a *arguments) free() {
	for _, block := range a.memory {
		C.free(block)
	}
}
