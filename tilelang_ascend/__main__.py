"""`python -m tilelang_ascend`."""

import sys

from .cli import main

sys.exit(main())
