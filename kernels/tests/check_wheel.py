"""check_wheel.py BUNDLE: fail unless an int8 bundle passes its self-test on the kernels."""

import re
import subprocess
import sys

said = subprocess.check_output([sys.executable, "-m", "seqport", "check", sys.argv[1]], text=True)
print(said)
sys.exit(0 if re.search(r"^kernels +(avx|neon)", said, re.MULTILINE) else "the kernels did not run")
