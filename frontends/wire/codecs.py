"""The format's limits and primitive encodings. A `Codec` reads and writes one kind of value.

A rule given to `checked` binds both directions, so the writer refuses what the reader would.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any, Generic, NoReturn, TypeVar

from vyre.common.errors import InputError, SourceLocation

T = TypeVar("T")
U = TypeVar("U")

MAX_BLOB_BYTES = 64 << 20
MAX_PAYLOAD_BYTES = 4 << 20
MAX_STRING_BYTES = 1 << 20
MAX_STATEMENTS = 1_000_000
MAX_BUFFERS = 16_384
MAX_ARGUMENTS = 4096
MAX_RANK = 4096
MAX_NESTING = 64


class Fault(Enum):
    """Why a blob is refused, under Rust vyre's label where it has one, and what to do."""

    MagicMismatch = "give a blob that `to_wire` wrote."
    VersionMismatch = "encode the program again, as version 4, 5 or 6."
    TruncatedPayload = "copy the whole blob again in binary mode, or encode the program again."
    IntegrityMismatch = "copy the blob again in binary mode; to edit one, go through text IR."
    InvalidDiscriminant = "encode the program again with `to_wire`."
    UnknownOp = "call `vyre.register_opaque` for an extension, or encode the program again."
    LimitExceeded = "split the program, or name its deep subexpressions with `let`."


class UnfitError(Exception):
    """A value that the format cannot hold. The writer adds the op that it came from."""

    def __init__(self, cause: str, fix: str = "keep within the wire format, or use text IR."):
        super().__init__(cause)
        self.fix = fix


@dataclass
class Cursor:
    """A position in a blob, and the end of the part that is being read."""

    data: bytes
    file: str
    end: int
    position: int = 0
    depth: int = 0

    def fail(self, fault: Fault, cause: str, offset: int | None = None) -> NoReturn:
        place = SourceLocation(self.file, offset=self.position if offset is None else offset)
        raise InputError(f"{fault.name}: {cause}", code="E-WIRE", fix=fault.value, place=place)

    def take(self, count: int) -> bytes:
        start = self.position
        self._require(count)
        self.position = start + count
        return self.data[start : start + count]

    def within(self, length: int, what: str, read: Callable[[Cursor], T]) -> T:
        """Read something that must fill exactly the next `length` bytes."""
        self._require(length)
        outer, self.end = self.end, self.position + length
        value = read(self)
        if left := self.end - self.position:
            self.fail(Fault.TruncatedPayload, f"{left} bytes are left over in {what}")
        self.end = outer
        return value

    def descend(self, limit: int = MAX_NESTING) -> None:
        """Enter a nested item. The caller lowers `depth` again when it has read it."""
        self.depth += 1
        if self.depth > limit:
            self.fail(Fault.LimitExceeded, f"the nesting is deeper than {limit} levels")

    def _require(self, count: int) -> None:
        if count > (left := self.end - self.position):
            self.fail(Fault.TruncatedPayload, f"{count} bytes are needed, and {left} are left")


@dataclass(frozen=True)
class Codec(Generic[T]):
    """`read` fails through the cursor; `write` raises `UnfitError`."""

    read: Callable[[Cursor], T]
    write: Callable[[T], bytes]

    def checked(
        self, objection: Callable[[T], str | None], fault: Fault = Fault.InvalidDiscriminant
    ) -> Codec[T]:
        """The same encoding, which refuses each value for which `objection` gives a message."""

        def read(cursor: Cursor) -> T:
            start, value = cursor.position, self.read(cursor)
            if cause := objection(value):
                cursor.fail(fault, cause, start)
            return value

        def write(value: T) -> bytes:
            if cause := objection(value):
                raise UnfitError(cause)
            return self.write(value)

        return Codec(read, write)

    def converted(self, decode: Callable[[T], U], encode: Callable[[U], T]) -> Codec[U]:
        return Codec(lambda cursor: decode(self.read(cursor)), lambda v: self.write(encode(v)))


def _fit(number: int, bits: int) -> int:
    if number >> bits:
        raise UnfitError(f"{number} is not an unsigned number of {bits} bits")
    return number


def _unsigned(size: int) -> Codec[int]:
    return Codec(
        lambda cursor: int.from_bytes(cursor.take(size), "little"),
        lambda number: _fit(number, 8 * size).to_bytes(size, "little"),
    )


def _read_leb(cursor: Cursor) -> int:
    start, number = cursor.position, 0
    for shift in range(0, 70, 7):
        byte = cursor.take(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80 and not number >> 64:
            break
    else:
        cursor.fail(Fault.InvalidDiscriminant, "a LEB128 number does not fit 64 bits", start)
    return number


def _write_leb(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, _fit(number, 64).bit_length() or 1, 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])


def at_most(count: Codec[int], limit: int, what: str) -> Codec[int]:
    return count.checked(
        lambda n: f"{n:,} {what} are more than the {limit:,} allowed" if n > limit else None,
        Fault.LimitExceeded,
    )


def exactly(
    codec: Codec[T], expected: T, what: str, fault: Fault = Fault.InvalidDiscriminant
) -> Codec[T]:
    """A field that must hold `expected`."""
    return codec.checked(
        lambda found: None if found == expected else f"{what} is {found!r:.60}, not {expected!r}",
        fault,
    )


U8, U16, U32, U64 = map(_unsigned, (1, 2, 4, 8))
LEB = Codec(_read_leb, _write_leb)
LEB32 = LEB.checked(lambda n: f"{n} does not fit 32 bits" if n >> 32 else None)
FLAG = U8.converted(bool, int)
EXTENSION_ID_BIT = 1 << 31


def extension_id(number: Codec[int]) -> Codec[int]:
    return number.checked(
        lambda n: None if n & EXTENSION_ID_BIT else f"the extension id 0x{n:X} lacks bit 31"
    )


def raw(length: Codec[int]) -> Codec[bytes]:
    return Codec(lambda c: c.take(length.read(c)), lambda data: length.write(len(data)) + data)


def _text(length: Codec[int]) -> Codec[str]:
    data = raw(at_most(length, MAX_STRING_BYTES, "bytes in a string"))

    def read(cursor: Cursor) -> str:
        encoded = data.read(cursor)
        try:
            return encoded.decode()
        except UnicodeDecodeError as error:
            offset = cursor.position - len(encoded) + error.start
            cursor.fail(Fault.InvalidDiscriminant, "a string is not UTF-8", offset)

    def write(text: str) -> bytes:
        try:
            return data.write(text.encode())
        except UnicodeEncodeError:
            raise UnfitError(f"{text!r:.60} is not Unicode text") from None

    return Codec(read, write)


STR, LSTR = _text(U32), _text(LEB)


def one_of(what: str, members: Iterable[T], first: int = 0) -> Codec[T]:
    """A member as a tag byte: its position, counted from `first`."""
    by_tag = dict(enumerate(members, first))
    tags = {member: tag for tag, member in by_tag.items()}
    tag = U8.checked(lambda tag: None if tag in by_tag else f"{tag} is the tag of no {what}")

    def tag_of(member: T) -> int:
        if member not in tags:
            raise UnfitError(f"the format has no {what} `{member}`")
        return tags[member]

    return tag.converted(by_tag.__getitem__, tag_of)


STRICT_FLAG = one_of("flag", (False, True))


def optional(item: Codec[T]) -> Codec[T | None]:
    return Codec(
        lambda cursor: item.read(cursor) if STRICT_FLAG.read(cursor) else None,
        lambda value: b"\0" if value is None else b"\1" + item.write(value),
    )


def sequence(*items: Codec[Any]) -> Codec[tuple[Any, ...]]:
    return Codec(
        lambda cursor: tuple([item.read(cursor) for item in items]),
        lambda values: b"".join(item.write(v) for item, v in zip(items, values, strict=True)),
    )


def repeated(count: Codec[int], item: Codec[T]) -> Codec[Sequence[T]]:
    """A list. It grows as its items are read, so a false count allocates nothing."""
    return Codec(
        lambda cursor: [item.read(cursor) for _ in range(count.read(cursor))],
        lambda values: count.write(len(values)) + b"".join(map(item.write, values)),
    )


def sized(length: Codec[int], what: str, item: Codec[T]) -> Codec[T]:
    """An item after its length in bytes."""
    framed = raw(length)
    return Codec(
        lambda cursor: cursor.within(length.read(cursor), what, item.read),
        lambda value: framed.write(item.write(value)),
    )
