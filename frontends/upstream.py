"""Reading what MLIR's tools print, where xDSL's parser would stop or misread.

- An op, a type or an attribute that no dialect here defines is kept as an unregistered one, so that
  the conversion can refuse all of them at once, and only those that the entry needs.
- A property that is newer than xDSL's definition of its op is kept as an attribute.
- Dense constants may be huge splats, resources, packed bits, or floats in hexadecimal.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from xdsl.dialects.builtin import AnyFloat, BytesAttr, DenseIntOrFPElementsAttr, UnregisteredOp, i1
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.irdl import IRDLOperation
from xdsl.utils.mlir_lexer import MLIRTokenKind

from vyre.common.errors import Diagnostic, InputError, SourceLocation
from vyre.dialects.upstream import bufferize_first, is_upstream
from vyre.frontends.parser import TextParser

_NEWER_PROPERTIES = {
    *("alignment", "cast", "fastmath", "isExact", "nonNeg", "overflowFlags", "roundingmode"),
    *("no_inline", "unsignedCmp", "upper_bound", "address_spaces", "nontemporal", "invariant"),
    *("arg_attrs", "res_attrs", "workgroup_attrib_attrs", "private_attrib_attrs", "sym_name"),
    *("workgroup_attributions", "targets", "offloadingHandler", "module", "function"),
}
_LARGEST_EXPANDED_SPLAT = 1 << 16
"""A splat of up to so many elements is stored in full, as xDSL's passes expect."""
_VYRE_KERNEL = re.compile(r"vyre\.(?:program\.kernel|kernel\.func)")
_CUSTOM_OP = re.compile(r"^[ \t]*+(?:%[^=\n]*+=\s*+)?([a-z_]++\.[\w.]++)(?!\s*+=)", re.MULTILINE)
_MOST_REFUSALS = 100
_RESOURCE = re.compile(r'"?([\w$.-]++)"?\s*+:\s*+"0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*+)"')


class UpstreamParser(TextParser):
    @cached_property
    def _is_lenient(self) -> bool:
        """Whether unknown names are kept as unregistered. In a kernel of vyre's they are errors."""
        return not _VYRE_KERNEL.search(self.lexer.input.content)

    def remedy(self) -> str | None:
        stack = self._parser_state.dialect_stack
        if not self._is_lenient and (not stack or stack[-1] == "vyre"):
            return None
        command = f"mlir-opt --mlir-print-op-generic {self.lexer.input.name}"
        return f"mend the text; or, if MLIR reads it, use the generic syntax: `{command}`."

    def _get_op_by_name(self, name: str) -> type[Operation]:
        text, stack = self.lexer.input.content, self._parser_state.dialect_stack
        if self._is_lenient and not self.ctx.get_optional_op(name, dialect_stack=stack):
            start = text.rfind(name, 0, self.pos)
            if start < 0 or text[start - 1] == '"':
                return UnregisteredOp.with_name(name)
            later = (
                x for x in _CUSTOM_OP.finditer(text, start) if not self.ctx.get_optional_op(x[1])
            )
            # Parsing ends here, so the other unknown ops are found by how their lines start.
            others = [
                (x[1], x.start(1)) for x in islice(later, _MOST_REFUSALS) if x.start(1) > start
            ]
            raise InputError.of([self._no_such_op(*each) for each in ((name, start), *others)])
        return super()._get_op_by_name(name)

    def _no_such_op(self, name: str, position: int) -> Diagnostic:
        text, file = self.lexer.input.content, self.lexer.input.name
        is_on_tensors = "tensor<" in text[position:].partition("\n")[0]
        fix = bufferize_first(file) if is_on_tensors else self.remedy() or ""
        place = SourceLocation.in_text(file, text, position, self.first_line)
        return Diagnostic("E-SYNTAX", f"there is no op `{name[:99]}`", fix, place)

    def _parse_dialect_type_or_attribute_body(self, *arguments: Any) -> Any:
        allowed = self.ctx.allow_unregistered
        self.ctx.allow_unregistered |= self._is_lenient
        try:
            return super()._parse_dialect_type_or_attribute_body(*arguments)
        finally:
            self.ctx.allow_unregistered = allowed

    def _parse_generic_operation(self, op_type: type[Operation]) -> Operation:
        op = super()._parse_generic_operation(op_type)
        if isinstance(op, IRDLOperation) and is_upstream(op):
            known = op.get_irdl_definition().properties
            for name in _NEWER_PROPERTIES & op.properties.keys() - known.keys():
                op.attributes[name] = op.properties.pop(name)
        return op

    # Semi-affine expressions.

    def parse_affine_map(self) -> AffineMap:
        from vyre.dialects.upstream.affine import SemiAffineParser

        return SemiAffineParser(self).parse_affine_map()

    def parse_affine_map_of_ssa_ids(self) -> tuple[AffineMap, Sequence[SSAValue[Any]]]:
        from vyre.dialects.upstream.affine import SemiAffineParser

        inner = SemiAffineParser(self)
        subscripts = self.parse_comma_separated_list(self.Delimiter.SQUARE, inner.expression)
        return inner.map_of(subscripts), inner.operands

    # Dense constants.

    @cached_property
    def _resources(self) -> dict[str, str]:
        """The blobs at the end of the file, without the alignment that each starts with."""
        return dict(_RESOURCE.findall(self.lexer.input.content.partition("{-#")[2]))

    def _parse_file_metadata_dictionary(self) -> None:
        if (end := self.lexer.input.content.find("#-}", self.pos)) < 0:
            self.raise_error("expected `#-}`")
        self._seek(end + len("#-}"))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        return self.parse_dense_int_or_fp_elements_attr(None)

    def parse_dense_int_or_fp_elements_attr(self, type: Any) -> DenseIntOrFPElementsAttr[Any]:
        start, digits, elements, shape = self.pos, None, list[Any](), [0]
        is_resource = self.lexer.input.content.endswith("dense_resource", 0, start)
        with self.in_angle_brackets():
            if is_resource:
                name = self.parse_optional_str_literal() or self.parse_identifier()
                if (digits := self._resources.get(name)) is None:
                    self.raise_error(f"the file does not hold the resource `{name}`", start)
            elif (text := self.parse_optional_str_literal()) is not None:
                digits = text.removeprefix("0x")
            elif self._current_token.kind is not MLIRTokenKind.GREATER:
                elements, shape = self._parse_tensor_literal()
        if type is None:
            self.parse_punctuation(":")
            type = super(TextParser, self)._parse_dense_literal_type()
        element, count = type.element_type, type.element_count()
        if digits is not None:
            data = bytes.fromhex(digits)
            if element == i1 and len(data) < count:
                bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
                data = bits[: count if len(bits) >= count else 1].tobytes()
        elif shape and count and shape != list(type.get_shape()):
            self.raise_error(f"the constant has the shape {shape}, and its type is {type}", start)
        else:
            data = b"".join(self._pack(each, element) for each in elements)
        size = element.compile_time_size
        if len(data) == size and count <= _LARGEST_EXPANDED_SPLAT:
            self._aliases.expand(size * count)
            data *= count
        if len(data) not in (size, size * count):
            self.raise_error(f"the constant has {len(data):,} bytes, and its type is {type}", start)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _pack(self, literal: Any, element: Any) -> bytes:
        if isinstance(element, AnyFloat) and literal.span.text.startswith("0x"):
            return int(literal.value).to_bytes(element.compile_time_size, "little")
        value: Attribute = literal.to_type(self, element)
        if hasattr(element, "normalized_value") and isinstance(value, int):
            value = element.get_normalized_value(value)
        return bytes(element.pack([value]))
