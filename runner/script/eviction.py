"""`cache=cold`: an untimed kernel reads so much else that the device's cache holds nothing of use.

To write instead would leave lines that the timed work had to write back, and on a CPU a long fill
passes the caches by.
"""

from dataclasses import replace

from runner.script.buffers import Buffer, Call
from runner.script.helpers import Role, helper_kernel, words
from runner.script.script import Script
from runner.script.steps import Finish, Launch

EVICTOR = "cache evictor"
CACHES_READ = 2  # a cache does not always drop its oldest line
WORDS_PER_ITEM, GROUP = 4, 256  # as kernels/evict.cl reads them
WORD_BYTES = 4


def with_eviction(script: Script, cache_bytes: int) -> Script:
    items = -(-CACHES_READ * cache_bytes // (WORDS_PER_ITEM * WORD_BYTES * GROUP)) * GROUP
    junk = words("junk", items * WORDS_PER_ITEM)
    junk = replace(junk, expect="junk + 0")  # which takes a baseline without kernels through it
    kernel = helper_kernel(Role.EVICT, junk, items=items, group=GROUP)
    launch = Launch(Call(kernel, {"junk": EVICTOR}, helper=True))
    buffers = {**script.buffers, EVICTOR: Buffer(junk, "device")}
    return replace(script, buffers=buffers, eviction=[launch, Finish()])
