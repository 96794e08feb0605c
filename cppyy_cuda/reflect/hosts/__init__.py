"""The builds of cppyy that we run on: the plain one and ROOT's. `host` is the one of this process.

Start with `base.py`, which has the interface. `plain.py` and `root.py` implement it.
"""

import cppyy

from cppyy_cuda.reflect.hosts.base import Host


def _this_one() -> Host:
    # Plain cppyy has moved its copy of ROOT's classes into a namespace.
    if type(cppyy.gbl.gInterpreter).__cpp_name__ == "TInterpreter":
        from cppyy_cuda.reflect.hosts.root import RootHost

        return RootHost()
    from cppyy_cuda.reflect.hosts.plain import PlainHost

    return PlainHost()


host = _this_one()
