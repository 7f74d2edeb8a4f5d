// tests/embed/test_bindings.py runs these tests. It sets SEQPORT_BUNDLE to the default model, and
// SEQPORT_CASES to a file of Python's results.
package seqport_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"seqport"
)

const question, answer = "Where is the station?", "车站在哪里？"

var background = context.Background()

func open(t *testing.T, config seqport.Config) *seqport.Translator {
	t.Helper()
	if os.Getenv("SEQPORT_BUNDLE") == "" {
		t.Skip("run by make test-embed")
	}
	config.Device = "cpu"
	translator, err := seqport.Open(os.Getenv("SEQPORT_BUNDLE"), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { translator.Close() })
	return translator
}

func expectError(t *testing.T, err, kind error, words string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %v with %q", err, kind, words)
	}
}

func ask(translator *seqport.Translator) error {
	results, err := translator.Translate(background, []string{question})
	if err == nil && results[0].Text != answer {
		return fmt.Errorf("got %q", results[0].Text)
	}
	return err
}

// endless would outlast the tests' time limit, unless it is stopped.
func endless(ctx context.Context, translator *seqport.Translator, sentences int) error {
	texts := make([]string, sentences)
	for i := range texts {
		texts[i] = fmt.Sprintf("I have %d books.", i)
	}
	_, err := translator.Translate(ctx, texts,
		seqport.Beams(16), seqport.MinNewTokens(1000), seqport.MaxNewTokens(1000))
	return err
}

// fillQueue makes one endless call more than the queue holds. It returns once that one is refused.
func fillQueue(t *testing.T, ctx context.Context, translator *seqport.Translator, size int) <-chan error {
	t.Helper()
	ended := make(chan error, size+1)
	for i := 0; i <= size; i++ {
		go func() { ended <- endless(ctx, translator, 1+2000/size) }()
	}
	expectError(t, <-ended, seqport.ErrQueueFull, "")
	return ended
}

func expectRoomSoon(t *testing.T, translator *seqport.Translator) {
	t.Helper()
	err := ask(translator)
	for ; errors.Is(err, seqport.ErrQueueFull); err = ask(translator) {
		time.Sleep(time.Millisecond)
	}
	if err != nil {
		t.Error(err)
	}
}

func describe(result seqport.Result) string {
	var alternatives []string
	for _, alternative := range result.Alternatives {
		alternatives = append(alternatives, alternative.Text)
	}
	return fmt.Sprint(result.Text, "|", result.Warnings, "|", result.Truncated, "|", result.TokenIDs, "|", alternatives)
}

func TestSimultaneousCallsGetPythonsResults(t *testing.T) {
	translator := open(t, seqport.Config{})
	options := map[string][]seqport.Option{
		"beams":                {seqport.Beams(4), seqport.NBest(3)},
		"length_penalty":       {seqport.Beams(4), seqport.LengthPenalty(0)},
		"max_new_tokens":       {seqport.MaxNewTokens(2)},
		"min_new_tokens":       {seqport.MinNewTokens(12)},
		"no_repeat_ngram_size": {seqport.NoRepeatNgramSize(1)},
		"repetition_penalty":   {seqport.RepetitionPenalty(3)},
		"languages":            {seqport.SourceLang("en"), seqport.TargetLang("zh")},
		"truncate":             {seqport.Raw(), seqport.Truncate(), seqport.MaxNewTokens(2)},
		"raw":                  {seqport.Raw()},
		"protect":              {seqport.Protect("coffee", "tea")},
		"no_protect":           {seqport.NoProtect()},
		"no_checks":            {seqport.NoChecks()},
	}
	cases, err := os.ReadFile(os.Getenv("SEQPORT_CASES"))
	if err != nil {
		t.Fatal(err)
	}
	var calls sync.WaitGroup
	for _, line := range strings.Split(string(cases), "\n") {
		fields := strings.Split(line, "\t")
		name, text, expected := fields[0], fields[1], fields[2]
		score, _ := strconv.ParseFloat(fields[3], 64)
		calls.Add(1)
		go func() {
			defer calls.Done()
			results, err := translator.Translate(background, []string{text}, options[name]...)
			if err != nil {
				t.Errorf("%s: %v", name, err)
			} else if got := results[0]; describe(got) != expected || math.Abs(got.Score-score) > 1e-3 {
				t.Errorf("%s: got %s %v, want %s %v", name, describe(got), got.Score, expected, score)
			}
		}()
	}
	calls.Wait()
}

func TestEachTextHasItsResult(t *testing.T) {
	translator := open(t, seqport.Config{})
	results, err := translator.Translate(background, []string{"", question})
	if err != nil || len(results) != 2 || results[0].Text != "" || results[1].Text != answer {
		t.Error(results, err)
	}
	if results, err := translator.Translate(background, nil); err != nil || len(results) != 0 {
		t.Error(results, err)
	}
}

func TestOpenLogsAndPassesItsSelfTest(t *testing.T) {
	logged := make(chan string, 16)
	translator := open(t, seqport.Config{Threads: 1, Log: func(line string) { logged <- line }})
	if line := <-logged; !strings.Contains(line, "cpu") || translator.Device() != "cpu" {
		t.Error(line, translator.Device())
	}
	if err := translator.SelfTest(); err != nil {
		t.Error(err)
	}
}

func TestBadInputIsRefused(t *testing.T) {
	translator := open(t, seqport.Config{})
	refused := func(words, text string, options ...seqport.Option) {
		t.Helper()
		_, err := translator.Translate(background, []string{question, text}, options...)
		expectError(t, err, seqport.ErrInvalidArgument, words)
	}
	refused("input 2: contains a NUL", "Go.\x00 Stay.")
	refused("input 2: not valid UTF-8", "caf\xe9")
	refused("pattern 1: contains a NUL", question, seqport.Protect("a\x00b"))
	refused("Beams must be from 0", question, seqport.Beams(1<<32+1))
	refused("beams", question, seqport.Beams(0))
	refused("source language is fixed", question, seqport.SourceLang("fr"))
	refused("target language is fixed", question, seqport.TargetLang("de"))

	_, err := seqport.Open(t.TempDir(), seqport.Config{})
	expectError(t, err, seqport.ErrBadBundle, "manifest.json")
	_, err = seqport.Open(t.TempDir(), seqport.Config{MaxQueue: -1})
	expectError(t, err, seqport.ErrInvalidArgument, "MaxQueue")
}

func TestCancellingMakesRoomInAFullQueue(t *testing.T) {
	translator := open(t, seqport.Config{MaxQueue: 1})
	ctx, cancel := context.WithCancel(background)
	ended := fillQueue(t, ctx, translator, 1)
	cancel()
	expectError(t, <-ended, context.Canceled, "")
	expectRoomSoon(t, translator)
	expectError(t, endless(ctx, translator, 1), context.Canceled, "")
}

func TestADeadlineEndsACall(t *testing.T) {
	translator := open(t, seqport.Config{MaxQueue: 1})
	ctx, cancel := context.WithTimeout(background, 50*time.Millisecond)
	defer cancel()
	expectError(t, endless(ctx, translator, 2000), context.DeadlineExceeded, "")
	expectRoomSoon(t, translator)
}

func TestWaitingCallsHoldNoThreads(t *testing.T) {
	const calls = 300
	translator := open(t, seqport.Config{MaxQueue: calls})
	before := pprof.Lookup("threadcreate").Count()
	fillQueue(t, background, translator, calls)
	if added := pprof.Lookup("threadcreate").Count() - before; added > calls/2 {
		t.Errorf("%d calls took %d threads", calls, added)
	}
}

func TestCloseEndsRunningAndLaterCalls(t *testing.T) {
	const calls = 8
	translator := open(t, seqport.Config{MaxQueue: calls})
	ended := fillQueue(t, background, translator, calls)
	go translator.Close()
	translator.Close()
	for i := 0; i < calls; i++ {
		expectError(t, <-ended, seqport.ErrClosed, "closed")
	}
	expectError(t, ask(translator), seqport.ErrClosed, "closed")
	expectError(t, translator.SelfTest(), seqport.ErrClosed, "closed")
}
