"""Running the verifiers of a module, with a diagnostic for whatever they object to."""

from __future__ import annotations

import traceback

from xdsl.ir import Operation

from vyre.common.errors import CompileError, VyreError
from vyre.dialects.base import InvalidIRError

_LONGEST_CAUSE = 400


def verify(module: Operation) -> None:
    """Run the verifiers. Whatever they object to is a `CompileError` at the op in question."""
    try:
        module.verify()
    except VyreError:
        raise
    except RecursionError:
        raise CompileError(
            "the nesting is too deep", code="E-LIMIT", fix="keep statements within 64 levels."
        ) from None
    except Exception as failure:
        # xDSL's exceptions do not carry their op, but the frame that was verifying it does.
        frames = (frame for frame, _ in traceback.walk_tb(failure.__traceback__))
        owners = [frame.f_locals.get("self") for frame in frames]
        ops = [owner for owner in owners if isinstance(owner, Operation)]
        cause = str(failure)[:_LONGEST_CAUSE] or type(failure).__name__
        raise InvalidIRError(ops[-1], cause) from None
