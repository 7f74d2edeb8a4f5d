// An HTTP service that translates the body of each POST. embed/go/README.md says how to set
// PKG_CONFIG_PATH and CGO_LDFLAGS.
//
//	go run . BUNDLE 127.0.0.1:8080
//	curl 127.0.0.1:8080 -d "Where is the station?"
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"time"

	"seqport"
)

const (
	maxBodyBytes = 1 << 16
	readTimeout  = 15 * time.Second
)

type service struct {
	translator *seqport.Translator
	options    []seqport.Option
	timeout    time.Duration
}

func (s service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		fail(w, http.StatusMethodNotAllowed, errors.New("POST the text to translate"))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		fail(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body is over %d bytes", maxBodyBytes))
		return
	} else if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}

	// The request's context ends when the client leaves, and that cancels the call.
	ctx, cancel := context.WithTimeout(r.Context(), s.timeout)
	defer cancel()
	results, err := s.translator.Translate(ctx, []string{string(body)}, s.options...)
	if err != nil {
		fail(w, statusOf(err), err)
		return
	}
	answer(w, http.StatusOK, map[string]any{
		"text":      results[0].Text,
		"warnings":  results[0].Warnings,
		"truncated": results[0].Truncated,
	})
}

func statusOf(err error) int {
	switch {
	case errors.Is(err, seqport.ErrInvalidArgument):
		return http.StatusBadRequest
	case errors.Is(err, seqport.ErrQueueFull):
		return http.StatusTooManyRequests
	case errors.Is(err, seqport.ErrUnavailable), errors.Is(err, context.DeadlineExceeded):
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}

func fail(w http.ResponseWriter, status int, err error) {
	answer(w, status, map[string]any{"error": err.Error()})
}

func answer(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // it fails only if the client has left
}

func main() {
	var s service
	config := seqport.Config{Log: func(line string) { log.Print(line) }}
	flag.StringVar(&config.Device, "device", "auto", "auto, cpu, cuda or cuda:N")
	flag.IntVar(&config.Threads, "threads", 0, "threads that decode (default: the cores available)")
	flag.IntVar(&config.MaxQueue, "max-queue", 1024, "unfinished requests, past which it answers 429")
	flag.DurationVar(&s.timeout, "timeout", time.Minute, "time to translate, past which it answers 503")
	raw := flag.Bool("raw", false, "give the model each text whole, with no protection or checks")
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: service [FLAGS] BUNDLE HOST:PORT")
	}
	if *raw {
		s.options = append(s.options, seqport.Raw())
	}

	var err error
	if s.translator, err = seqport.Open(flag.Arg(0), config); err != nil {
		log.Fatal(err)
	}
	listener, err := net.Listen("tcp", flag.Arg(1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := http.Server{Handler: s, ReadTimeout: readTimeout}
	log.Fatal(server.Serve(listener))
}
