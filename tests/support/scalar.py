"""A plain evaluator of `vyre.program`, a lane at a time, against which the reference is checked.

It imports nothing of vyre: ops are read by their names. Each lane is a generator that stops at a
barrier or a subgroup op and says where it is, as a path of statement numbers and loop trips. Of
the lanes that wait, those with the least path have reached that op together.
"""

import itertools

from support import scalar_numbers as numbers


class Trap(Exception):
    pass


class _Break(Exception):
    pass


class _Continue(Exception):
    pass


class _Leave(Exception):
    pass


class _Return(Exception):
    pass


def _data(op, name):
    found = op.properties.get(name)
    return None if found is None else found.data


class _Memory:
    def __init__(self, op, given):
        self.kind = _data(op, "element").name
        self.size = numbers.width(self.kind) // 8
        self.bytes = bytearray(self.size * _data(op, "count") if given is None else given)

    def __len__(self):
        return len(self.bytes) // self.size

    def load(self, index):
        data = self.bytes[index * self.size :][: self.size] if 0 <= index < len(self) else b""
        bits = int.from_bytes(data, "little")
        return numbers.widen(self.kind, numbers.from_bits(self.kind, bits))

    def store(self, index, value):
        if 0 <= index < len(self):
            data = numbers.to_bits(self.kind, value[1]).to_bytes(self.size, "little")
            self.bytes[index * self.size : (index + 1) * self.size] = data


def updated(name, old, *operands):
    if name.startswith("compare_exchange"):
        return operands[1] if old == operands[0] else old
    if name == "nand":
        return numbers.apply("not", numbers.apply("and", old, *operands))
    if name == "exchange":
        return operands[0]
    return numbers.apply("max" if name == "lru_update" else name, old, *operands)


class _Lane:
    def __init__(self, ids, functions, lines):
        self.ids, self.functions, self.lines, self.copies = ids, functions, lines, {}

    def main(self, body, names):
        try:
            yield from self.block(body, names, {}, ())
        except _Return:
            return

    def block(self, block, names, values, path):
        """Variables are never shadowed, so one dictionary serves a whole function."""
        for position, op in enumerate(block.ops):
            name, inputs = op.name.removeprefix("vyre.program."), [values[x] for x in op.operands]
            here = (*path, position)
            if op.regions:
                yield from self.compound(name, op, inputs, names, values, here)
            elif name == "call":
                results = yield from self.call(self.functions[_data(op, "callee")], inputs, here)
                values.update(zip(op.results, results, strict=True))
            elif name in _MEETINGS:
                values.update(dict.fromkeys(op.results, (yield here, op, inputs)))
            else:
                values.update(dict.fromkeys(op.results, self.simple(name, op, inputs, names)))

    def compound(self, name, op, inputs, names, values, path):
        blocks = [region.block for region in op.regions]
        if name not in ("for", "while"):
            arm = int(name == "if" and not inputs[0][1])
            yield from self.block(blocks[arm], names, values, (*path, arm))
            return
        for trip in range(inputs[0][1], inputs[1][1]) if name == "for" else itertools.count():
            if name == "for":
                names[_data(op, "variable")] = "u32", trip
            try:
                for part, block in enumerate(blocks):
                    count = trip - inputs[0][1] if name == "for" else trip
                    yield from self.block(block, names, values, (*path, count, part))
            except _Continue:
                continue
            except _Break:
                break

    def call(self, function, arguments, path):
        names = dict(zip((p.data for p in _data(function, "parameters")), arguments, strict=True))
        try:
            yield from self.block(function.regions[0].block, names, {}, path)
        except _Leave as leave:
            return leave.args
        return ()

    def simple(self, name, op, inputs, names):
        memory = names.get(_data(op, "buffer"))
        match name:
            case "literal":
                kind = _data(op, "data_type").name
                return kind, numbers.from_bits(kind, _data(op, "bits"))
            case "var":
                return names[_data(op, "variable")]
            case "let" | "assign":
                names[_data(op, "variable")] = inputs[0]
            case "apply":
                return numbers.apply(_data(op, "operator"), *inputs)
            case "cast":
                return numbers.cast(inputs[0], _data(op, "target").name)
            case "bitcast":
                kind = _data(op, "target").name
                return kind, numbers.from_bits(kind, numbers.to_bits(*inputs[0]))
            case "id":
                return "u32", self.ids[_data(op, "kind")][_data(op, "axis")]
            case "subgroup_local_id":
                return "u32", self.ids["linear"][0] % 32
            case "subgroup_size":
                return "u32", 32
            case "assume_uniform":
                return inputs[0]
            case "length":
                return "u32", len(memory)
            case "buffer_ref":
                return memory
            case "load":
                return memory.load(inputs[0][1])
            case "store":
                memory.store(inputs[0][1], inputs[1])
            case "clear":
                memory.bytes[:] = bytes(len(memory.bytes))
            case "atomic":
                old = memory.load(inputs[0][1])
                memory.store(inputs[0][1], updated(_data(op, "operator"), old, *inputs[1:]))
                return old
            case "async_store":
                (_, offset), (_, size) = inputs
                data = names[_data(op, "source")].bytes[:size].ljust(size, b"\0")
                self.copies[_data(op, "tag")] = names[_data(op, "destination")].bytes, offset, data
            case "async_wait":
                target, offset, data = self.copies.pop(_data(op, "tag"))
                data = data[: max(len(target) - offset, 0)]
                target[offset : offset + len(data)] = data
            case "print":
                self.lines.append(inputs)
            case "condition":
                if not inputs[0][1]:
                    raise _Break
            case "trap":
                raise Trap(_data(op, "tag"), inputs[0][1])
            case "break" | "continue" | "leave" | "return":
                raise _JUMPS[name](*inputs)
            case _:
                assert name in ("buffer", "parameter", "fence"), name
        return None


_JUMPS = {"break": _Break, "continue": _Continue, "leave": _Leave, "return": _Return}
_MEETINGS = ("barrier", *(f"subgroup_{x}" for x in ("barrier", "ballot", "shuffle", "reduce")))


def _butterfly(name, held):
    for distance in (16, 8, 4, 2, 1):
        pairs = {k: [held[j] for j in (k, k ^ distance) if j in held] for k in range(32)}
        held = {k: numbers.apply(name, *p) if p[1:] else p[0] for k, p in pairs.items() if p}
    return held[0]


def _answers(op, inputs):
    """What each lane of a meeting gets, given each one's operands by its place in the subgroup."""
    if op.name.endswith("shuffle"):
        return {
            k: inputs[source][0] if source in inputs else (kind, numbers.from_bits(kind, 0))
            for k, ((kind, _), (_, source)) in inputs.items()
        }
    answer = None
    if op.name.endswith("ballot"):
        answer = "u32", sum(1 << k for k, ((_, holds),) in inputs.items() if holds)
    elif op.name.endswith("reduce"):
        answer = _butterfly(_data(op, "reduction"), {k: value for k, (value,) in inputs.items()})
    return dict.fromkeys(inputs, answer)


def _run_lanes(lanes):
    """Run generators, keyed by workgroup and linear index, to their ends."""
    waiting = {}

    def resume(key, answer):
        try:
            waiting[key] = lanes[key].send(answer)
        except StopIteration:
            waiting.pop(key, None)

    for key in lanes:
        resume(key, None)
    while waiting:
        path, op, _ = min(waiting.values(), key=lambda request: request[0])
        here = [key for key, request in waiting.items() if request[0] == path]
        for _, members in itertools.groupby(here, lambda key: (key[0], key[1] // 32)):
            keys = {key[1] % 32: key for key in members}
            for k, answer in _answers(op, {k: waiting[key][2] for k, key in keys.items()}).items():
                resume(keys[k], answer)


def _box(size):
    return [(x, y, z) for z in range(size[2]) for y in range(size[1]) for x in range(size[0])]


def evaluate(module, grid, inputs, parameters):
    """The bytes of each storage buffer at the end, and the values printed. Raises `Trap`."""
    *functions, kernel = sorted(module.ops, key=lambda op: op.name.endswith("kernel"))
    functions = {_data(function, "label"): function for function in functions}
    body, size = kernel.regions[0].block, _data(kernel, "workgroup")
    shared, lines, lanes = {}, [], {}

    def declared(access):
        ops = (op for op in body.ops if _data(op, "access") == access)
        return {_data(op, "label"): _Memory(op, _data(op, "contents")) for op in ops}

    for op in body.ops:
        if op.name == "vyre.program.parameter":
            kind = _data(op, "data_type").name
            shared[_data(op, "label")] = (
                kind,
                numbers.from_bits(kind, parameters[_data(op, "label")]),
            )
        elif op.name == "vyre.program.buffer" and _data(op, "access").is_argument:
            shared[_data(op, "label")] = _Memory(op, inputs.get(_data(op, "label")))
    for group in _box(grid):
        names = shared | declared("workgroup") | declared("constant")
        for linear, position in enumerate(_box(size)):
            ids = {
                "global": [g * n + p for g, n, p in zip(group, size, position, strict=True)],
                "local": position,
                "workgroup": group,
                "workgroup_count": grid,
                "linear": [linear] * 3,
            }
            own = names | declared("private")
            lanes[group, linear] = _Lane(ids, functions, lines).main(body, own)
    _run_lanes(lanes)
    return {name: bytes(m.bytes) for name, m in shared.items() if isinstance(m, _Memory)}, lines
