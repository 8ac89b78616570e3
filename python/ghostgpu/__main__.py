import sys

from ghostgpu._cli import main

sys.exit(main())
