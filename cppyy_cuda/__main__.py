import sys

from cppyy_cuda.cli import main

sys.exit(main())
