import sys

from cppyy_cuda.commands import main

sys.exit(main())
