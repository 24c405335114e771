"""Where the package has the shared library. Importing this lets the extension find it."""

import os
import sys
from pathlib import Path

PREFIX = Path(__file__).parent

if sys.platform == "win32":
    LIBRARY, COMMAND = PREFIX / "bin/tenport.dll", PREFIX / "bin/tenport.exe"
    # Elsewhere the extension itself names the folder.
    os.add_dll_directory(str(LIBRARY.parent))
else:
    LIBRARY = PREFIX / ("lib/libtenport.dylib" if sys.platform == "darwin" else "lib/libtenport.so.1")
    COMMAND = PREFIX / "bin/tenport"
