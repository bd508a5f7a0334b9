# The clones of the interpreter's handlers that lanes.h lists, and their flags.
list(APPEND clones 256 512)
set(clone_flags_0 -mcx16)
set(clone_flags_256 -march=x86-64-v3 -mno-vzeroupper)
set(clone_flags_512 -march=x86-64-v4 -mprefer-vector-width=512 -mno-vzeroupper)
