"""Start the daemon: `python3 -I /opt/sandlot/sandlot_guest`. `sandlot_protocol` must be beside it."""

import os
import sys

if __name__ == "__main__":
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    from sandlot_guest.server.daemon import main

    main()
