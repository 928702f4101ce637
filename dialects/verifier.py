"""Running the verifiers of a module, with a diagnostic for whatever they object to."""

from __future__ import annotations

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
        op, found = _first_invalid_op(module) or (module, failure)
        raise InvalidIRError(op, str(found)[:_LONGEST_CAUSE] or type(found).__name__) from None


def _first_invalid_op(module: Operation) -> tuple[Operation, Exception] | None:
    """xDSL's exceptions do not carry their op, so each op is verified alone, inner ones first."""
    for op in module.walk(region_first=True):
        try:
            for block in (block for region in op.regions for block in region.blocks):
                if block.is_empty:
                    block.verify()
            op.verify(verify_nested_ops=False)
        except VyreError:
            raise
        except Exception as failure:
            return op, failure
    return None
