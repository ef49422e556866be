"""The vector layer: small NumPy-like arrays that live in registers.

A *block* is `rows` x `lanes` numbers whose shape is part of its type. Operators work lane by
lane, and scalars and single rows broadcast, so the heart of a matrix product reads

    total = zeros(b, 6, 32)
    for i in range(len(b)):
        total = fma(spread(a, (row, i), total), load(b, (i, column), total), total)

and compiles to twelve fused multiply-adds on twelve registers. Functions that make a block take
its shape from another block, their `like` argument. Kernels size their blocks from `target` and
are written once; only `packed` picks instructions by CPU.

    block        the type                     memory      loads, stores and scratch
    arithmetic   operators and reductions     squares     8 x 8 transposes
    functions    exp, log and tanh            packed      bits, bytes and int16 inside lanes
    positions    from masks to lists          target      what the CPU can do
"""
