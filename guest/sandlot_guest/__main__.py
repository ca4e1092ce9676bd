"""Start the daemon: `python3 -I /opt/sandlot/sandlot_guest`. Copying this folder into an image installs it."""

import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    from sandlot_guest.daemon import main

    main()
