"""What the adapters' tests share."""

import contextlib

import tenport


@contextlib.contextmanager
def recording(*points):
    """The ops that are announced. Each operand gets `values`: a copy, or None if it has none."""
    ops = []

    def keep(op):
        for operand in op.inputs + op.outputs:
            operand.values = None
            with contextlib.suppress(LookupError):
                operand.values = operand.fetch()
        ops.append(op)

    with tenport.global_hooks.subscribe(keep, *points or ["after_op"]):
        yield ops


def named(ops, part):
    return next(op for op in ops if part in op.name)


def unproduced(ops):
    """The ids of the inputs that no earlier op made. No id is made twice."""
    made, given = set(), set()
    for op in ops:
        given |= {operand.id for operand in op.inputs} - made
        assert not {operand.id for operand in op.outputs} & (made | given)
        made |= {operand.id for operand in op.outputs}
    return given
