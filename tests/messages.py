"""The rules that the text of every refusal keeps."""

import re

MOST_LINES = 15
GENERATED_NAME = re.compile(r"cppyy_cuda_\w+|\$\d+\$|__cppyy\w*|\b_ZN?\d\w+|input_line_\d+|\bcpp(?:Object|Instance)\b")
PREAMBLES = ("Failed in ", "No implementation of function", "During: ", "Internal error")


def check(error):
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    assert len(text.splitlines()) <= MOST_LINES, f"the message is too long:\n{text}"
    assert not text.lstrip().startswith(PREAMBLES), f"the cause does not come first:\n{text}"
    assert not GENERATED_NAME.search(text), f"the message has a generated name:\n{text}"
