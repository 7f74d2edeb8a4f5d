// An HTTP service that translates the body of each POST.
//
//	go run main.go BUNDLE 127.0.0.1:8080
package main

// #cgo pkg-config: seqport
// #include <seqport.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"unsafe"
)

func asError(failure *C.seqport_error) error {
	if failure == nil {
		return nil
	}
	defer C.seqport_error_free(failure)
	return errors.New(C.GoString(C.seqport_error_message(failure)))
}

func translate(translator *C.seqport_translator, text string) (string, error) {
	source := C.CString(text)
	defer C.free(unsafe.Pointer(source))
	var results *C.seqport_results
	if err := asError(C.seqport_translate(translator, &source, 1, nil, &results)); err != nil {
		return "", err
	}
	defer C.seqport_results_free(results)
	return C.GoString(C.seqport_results_text(results, 0)), nil
}

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: main BUNDLE HOST:PORT")
	}
	var translator *C.seqport_translator // the handlers' goroutines share it
	if err := asError(C.seqport_open(C.CString(os.Args[1]), nil, &translator)); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var translation string
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1<<16))
		if err == nil {
			translation, err = translate(translator, string(body))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		fmt.Fprintln(w, translation)
	})))
}
