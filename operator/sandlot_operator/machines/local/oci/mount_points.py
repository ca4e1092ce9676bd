"""What a sandbox needs in its root and cannot add, since the root is read-only.

Images in the cache have these built in, so a change here needs a new `cache.FORMAT`.
"""

import io
import stat

from sandlot_operator.machines.local.oci.erofs import ErofsWriter
from sandlot_operator.machines.local.oci.tree import File, Folder, Tree

_FOLDERS = {b"proc": 0o555, b"sys": 0o555, b"dev": 0o755, b"tmp": 0o1777, b"workspace": 0o755}
_OWN_FOLDER = b".sandlot"
_FILES = {
    b"/etc/hosts": b"127.0.0.1 localhost sandbox\n::1 localhost\n",
    b"/etc/hostname": b"sandbox\n",
    b"/etc/resolv.conf": b"nameserver 127.0.0.1\n",
}


def add_mount_points(tree: Tree, writer: ErofsWriter, workdir: str) -> None:
    tree.make_folders(workdir.encode())
    for path, content in _FILES.items():
        block, size = writer.add_data(io.BytesIO(content))
        tree.put(path, File(stat.S_IFREG | 0o644, block=block, size=size))
    # These come last, so that nothing above can turn one into a link or a file.
    for name, permissions in _FOLDERS.items():
        if not isinstance(tree.root.children.get(name), Folder):
            tree.root.children[name] = Folder(permissions)
    tree.root.children[_OWN_FOLDER] = Folder()
