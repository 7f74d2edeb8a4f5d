package seqport

// #include <seqport.h>
import "C"

// An Option changes one call. Whatever no option sets has the bundle's default.
type Option func(*search)

type search struct {
	options *C.seqport_search_options
	args    *arguments
}

// Beams sets the width of the search. 1 is greedy.
func Beams(n int) Option {
	return func(s *search) { s.options.beams = s.args.count("Beams", n) }
}

// NBest asks for n outputs for each text, up to the number of beams. See Result.Alternatives.
func NBest(n int) Option {
	return func(s *search) { s.options.n_best = s.args.count("NBest", n) }
}

// MaxNewTokens limits the length of a sentence's output. See Result.Truncated.
func MaxNewTokens(n int) Option {
	return func(s *search) { s.options.max_new_tokens = s.args.count("MaxNewTokens", n) }
}

// MinNewTokens keeps a sentence's output from ending before n tokens.
func MinNewTokens(n int) Option {
	return func(s *search) { s.options.min_new_tokens = s.args.count("MinNewTokens", n) }
}

// NoRepeatNgramSize forbids any run of n tokens to occur twice. 0 allows it.
func NoRepeatNgramSize(n int) Option {
	return func(s *search) { s.options.no_repeat_ngram_size = s.args.count("NoRepeatNgramSize", n) }
}

// LengthPenalty is the power of the length by which a score is divided.
func LengthPenalty(power float64) Option {
	return func(s *search) { s.options.length_penalty = C.double(power) }
}

// RepetitionPenalty, if above 1, discourages tokens that the output already has.
func RepetitionPenalty(penalty float64) Option {
	return func(s *search) { s.options.repetition_penalty = C.double(penalty) }
}

// SourceLang names the texts' language, for a multilingual bundle.
func SourceLang(code string) Option {
	return func(s *search) { s.options.source_lang = s.args.text("SourceLang", code) }
}

// TargetLang names the language to write, for a multilingual bundle.
func TargetLang(code string) Option {
	return func(s *search) { s.options.target_lang = s.args.text("TargetLang", code) }
}

// Truncate cuts and flags a source that is over the model's limit.
func Truncate() Option {
	return func(s *search) { s.options.truncate = 1 }
}

// KeepSpecialTokens shows added special tokens, such as <sep>, in the text.
func KeepSpecialTokens() Option {
	return func(s *search) { s.options.keep_special_tokens = 1 }
}

// Raw gives the model each text whole, with no protection and no checks.
func Raw() Option {
	return func(s *search) { s.options.raw = 1 }
}

// Protect names more spans to copy, as PCRE2 patterns. It replaces any earlier Protect.
func Protect(patterns ...string) Option {
	return func(s *search) {
		s.options.protect = s.args.texts("pattern", patterns)
		s.options.protect_count = C.size_t(len(patterns))
	}
}

// NoProtect gives the model placeholders, addresses and symbols as they are.
func NoProtect() Option {
	return func(s *search) { s.options.no_protect = 1 }
}

// NoChecks neither flags a doubtful sentence, nor tries it again.
func NoChecks() Option {
	return func(s *search) { s.options.no_checks = 1 }
}
