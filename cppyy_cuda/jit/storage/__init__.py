"""Decides where each C++ object of a function lives, and when its destructor runs.

In comes typed IR in which some actions create objects. Each such statement is an allocation site, or "site". Out goes
that IR with storage for each site, and with actions that copy and destroy objects. All storage is on the stack, and yet
the meaning is Python's: assignment makes an alias, and an object dies when nothing holds it any more.

    planning.py     runs the steps: start here
    tuples.py       forwards the items of tuples, so that the analysis sees plain assignments
    flow.py         liveness, and points-to analysis of the variables
    webs.py         picks the small objects that can be kept by value, and so in registers; cells.py emits that
    lifetimes.py    gives each other site a pool of slots, with the help of bindings.py; pool.py emits that
"""
