"""Calls between kernels that were compiled apart.

Whatever a kernel calls by name is compiled into it, once more for every caller and dtype. A
*callback* is compiled once. It is a plain array, so its callers do not depend on what is behind it:

    [the address of a helper | the state that the helper takes as its first argument]
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernels.jit import brief_kernel, kernel
from kernels.runtime.arrays import Array
from kernels.simd.memory import unowned

type Callback = Array
NO_CALLBACK: Callback = np.empty(0, np.int64)

_ADDRESS = ir.IntType(64)
_MOST_BYTES = 1280


class _Memory(bytearray):
    """Keeps alive the arrays that it points to."""

    state: Any


def _signature(context: Any, count: int) -> tuple[Any, list[Any]]:
    arguments = [types.voidptr, *[types.int64] * count]
    return context.call_conv.get_function_type(types.none, arguments), arguments


@intrinsic
def call(_: Any, callback: Any, numbers: Any) -> Any:
    """Call it with a tuple of integers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind, arguments = _signature(context, len(numbers))
        memory = context.make_array(callback)(context, builder, values[0]).data
        function = builder.inttoptr(builder.load(memory), kind.as_pointer())
        state = builder.bitcast(builder.gep(memory, [_ADDRESS(1)]), cgutils.voidptr_t)
        given = zip(cgutils.unpack_tuple(builder, values[1]), numbers, strict=True)
        passed = [state, *(context.cast(builder, *number, types.int64) for number in given)]
        status, _ = context.call_conv.call_function(
            builder, function, types.none, arguments, passed
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)

    return types.none(callback, numbers), generate


def _load_lazily(builder: Any, pointer: Any) -> Any:
    """Field by field and as constants, so that each is read only where it is needed."""
    kind = pointer.type.pointee
    if not isinstance(kind, ir.Aggregate):
        field = builder.load(pointer)
        field.set_metadata("invariant.load", builder.module.add_metadata([]))
        return field
    value = kind(ir.Undefined)
    for index in range(len(kind.elements)):
        field = _load_lazily(builder, cgutils.gep_inbounds(builder, pointer, 0, index))
        value = builder.insert_value(value, field, index)
    return value


@intrinsic
def _fill(typing: Any, callback: Any, function: Any, state: Any) -> Any:
    count = len(inspect.signature(function.dispatcher.py_func).parameters) - 1
    inner = function.get_call_type(typing, (state, *[types.int64] * count), {})

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = context.get_value_type(state)
        assert 8 + context.get_abi_sizeof(stored) <= _MOST_BYTES
        entry = ir.Function(builder.module, _signature(context, count)[0], "enter")
        entry.linkage, body = "internal", ir.IRBuilder(entry.append_basic_block())
        at, *numbers = context.call_conv.get_arguments(entry)
        loaded = _load_lazily(body, body.bitcast(at, stored.as_pointer()))
        context.get_function(function, inner)(body, [loaded, *numbers])
        context.call_conv.return_native_none(body)

        memory = context.make_array(callback)(context, builder, values[0]).data
        builder.store(builder.ptrtoint(entry, _ADDRESS), memory)
        place = builder.bitcast(builder.gep(memory, [_ADDRESS(1)]), stored.as_pointer())
        builder.store(unowned(context, builder, state, values[2]), place)

    return types.none(callback, function, state), generate


@cache
def _binder(function: Any) -> Any:
    @brief_kernel
    def fill(callback: Callback, state: Any) -> None:
        _fill(callback, function, state)

    return fill


def bind(function: Callable[..., None], state: Any) -> Callback:
    """A callback that runs the inline helper `function(state, *numbers)`."""
    memory = _Memory(_MOST_BYTES)
    memory.state = state
    callback = np.frombuffer(memory, np.int64)
    _binder(function)(callback, state)
    return callback


@kernel
def call_for_each(callback: Callback, count: int, argument: int) -> None:
    for number in range(count):
        call(callback, (number, argument))
