"""Small kernels for the checker's tests. A body may use %t (the thread), %b (the block), %g (the first parameter), %own
(the thread's word of the shared array `tile`), %mine (its word of %g), scratch registers and two functions."""

import json
import re

PROLOGUE = """.version 8.5
.target sm_90a
.address_size 64
.func (.reg .b32 %r) second_if_first(.reg .b32 %a, .reg .b32 %c) {
.reg .pred %p; mov.u32 %r, 0; setp.eq.u32 %p, %a, 0; @%p ret; mov.u32 %r, %c; }
.func (.reg .b32 %r) swap(.reg .b64 %a, .reg .b32 %old, .reg .b32 %new) {
atom.cas.b32 %r, [%a], %old, %new; }
.entry k(.param .u64 data) {
.shared .align 16 .u32 tile[128]; .shared .align 16 .u32 next[128]; .shared .align 8 .u64 bar; .shared .u32 flag;
.reg .b32 %t, %b, %own, %x, %y, %z, %f<4>; .reg .b64 %g, %mine, %w; .reg .pred %p, %q, %first;
mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; ld.param.u64 %g, [data]; setp.eq.u32 %first, %t, 0;
mov.u32 %own, tile; mad.lo.u32 %own, %t, 4, %own; mad.wide.u32 %mine, %t, 4, %g;
"""


def source_of(body):
    return PROLOGUE + body.strip() + "\n}\n"


def marked_lines(body):
    """The numbers of the lines that say `// here`."""
    return {number for number, line in enumerate(source_of(body).splitlines(), 1) if "// here" in line}


def without_optional_lines(body):
    """The body without what stands in «…», which is the synchronisation that a test takes away."""
    return re.sub("«.*?»", "", body, flags=re.DOTALL)


def with_optional_lines(body):
    return re.sub("[«»]", "", body)


def read_reports(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
