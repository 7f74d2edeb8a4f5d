"""Reading the stand-in for the CUDA libraries."""

import ctypes

SOURCES = [[3, 4, 5], [6, 7], [8]]


def double():
    library = ctypes.CDLL("libcudart.so.13")
    library.double_trace.restype = ctypes.c_char_p
    library.double_held.restype = library.double_peak.restype = ctypes.c_size_t
    return library


def traced(action):
    double().double_start()
    action()
    return double().double_trace().decode().splitlines()
