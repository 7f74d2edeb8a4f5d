// calls BUNDLE LINES_FILE THREADS: what the Go module costs for one call of all the lines, and for
// as many simultaneous calls of one line. Each round prints the processor seconds of all threads.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"seqport"
)

const rounds = 3

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: calls BUNDLE LINES_FILE THREADS")
	}
	lines := strings.Split(strings.TrimSuffix(string(must(os.ReadFile(os.Args[2]))), "\n"), "\n")
	config := seqport.Config{Device: "cpu", Threads: must(strconv.Atoi(os.Args[3]))}
	translator := must(seqport.Open(os.Args[1], config))
	defer translator.Close()

	oneCall := func() { must(translator.Translate(context.Background(), lines)) }
	manyCalls := func() {
		var calls sync.WaitGroup
		for _, line := range lines {
			calls.Add(1)
			go func(line string) {
				defer calls.Done()
				must(translator.Translate(context.Background(), []string{line}))
			}(line)
		}
		calls.Wait()
	}

	oneCall() // to warm up
	for round := 0; round < rounds; round++ {
		fmt.Printf("{\"one_call\": %f, \"many_calls\": %f}\n", secondsOf(oneCall), secondsOf(manyCalls))
	}
}

func secondsOf(action func()) float64 {
	before := processorTime()
	action()
	return (processorTime() - before).Seconds()
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
