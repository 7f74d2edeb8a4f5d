"""libseqport through ctypes."""

import ctypes
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path


# Each struct is the start of its namesake in seqport.h, which the field `size` allows.
class OpenOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("device", c_char_p),
        ("threads", c_int32),
        ("workers", c_int32),
        ("batch_size", c_int32),
        ("skip_checksums", c_int32),
    )


class SearchOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("beams", c_int32),
        ("max_new_tokens", c_int32),
        ("min_new_tokens", c_int32),
        ("no_repeat_ngram_size", c_int32),
        ("length_penalty", c_double),
        ("repetition_penalty", c_double),
        ("source_lang", c_char_p),
        ("target_lang", c_char_p),
        ("truncate", c_int64),
        ("keep_special_tokens", c_int64),
        ("raw", c_int32),
        ("n_best", c_int32),
    )


class Translator:
    def __init__(self, library: Path, bundle: str, threads: int, workers: int = 0) -> None:
        self._library, self._handle = ctypes.CDLL(str(library.resolve())), c_void_p()
        for name in "open", "default_search", "translate", "results_ids":
            getattr(self._library, f"seqport_{name}").restype = c_void_p
        for name in "results_text", "error_message":
            getattr(self._library, f"seqport_{name}").restype = c_char_p
        options = OpenOptions(ctypes.sizeof(OpenOptions), b"cpu", threads, workers)
        self._call("open", bundle.encode(), byref(options), byref(self._handle))

    def translate(self, lines: list[str], **changes: int) -> list[tuple[str, int]]:
        """Return each line's translation and its number of ids. `changes` are search options."""
        search = SearchOptions(ctypes.sizeof(SearchOptions))
        self._call("default_search", self._handle, byref(search))
        for name, value in changes.items():
            setattr(search, name, value)
        texts = (c_char_p * len(lines))(*(line.encode() for line in lines))
        results, length = c_void_p(), c_size_t()
        count = c_size_t(len(lines))
        self._call("translate", self._handle, texts, count, byref(search), byref(results))
        outputs = []
        for index in map(c_size_t, range(len(lines))):
            self._library.seqport_results_ids(results, index, byref(length))
            text = self._library.seqport_results_text(results, index).decode()
            outputs.append((text, length.value))
        self._library.seqport_results_free(results)
        return outputs

    def _call(self, name: str, *arguments: object) -> None:
        if error := getattr(self._library, f"seqport_{name}")(*arguments):
            raise RuntimeError(self._library.seqport_error_message(c_void_p(error)).decode())
