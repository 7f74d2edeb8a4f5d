"""The forms of int8 that a user can ask for, which the `bundles` fixture takes as precisions."""

import pytest

FORMS = {"int8": {"precision": "int8"}, "low-latency": {"precision": "int8", "low_latency": True}}
each_int8_form = pytest.mark.parametrize("form", FORMS)
