"""`cppyy-cuda cache`: prints where the disk cache is and how large, after emptying it if asked."""

import sys

from cppyy_cuda import disk_cache


def run(action: str) -> int:
    """Carry out "show" or "clear". Return 1 if the cache's folder is not trusted or cannot be cleared."""
    if reason := disk_cache.distrust():
        print(reason, file=sys.stderr)
        return 1
    if action == "clear":
        try:
            disk_cache.shrink(0)
        except OSError as error:
            print(f"The cache cannot be cleared: {error}", file=sys.stderr)
            return 1
    sizes = [size for _, size, _ in disk_cache.entries()]
    used, most = sum(sizes) / 2**20, disk_cache.MOST_BYTES >> 20
    print(f"{disk_cache.folder()}: {len(sizes)} entries, {used:.1f} MiB of at most {most} MiB")
    return 0
