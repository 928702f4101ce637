"""Seeded random programs over `arith`, `math`, `index` and `scf`, at every width.

A program's `@compute` takes a row of bit patterns and writes the bits of every value that it makes.
`@main` runs it on each row in an `scf.parallel`, and once on the host. Whatever MLIR leaves
undefined is avoided, and NaNs, whose bits are not specified, are all written alike.
"""

# ruff: noqa: E501  # MLIR's lines are long.

import random
import struct

INTEGERS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "index": 64, "i5": 5, "i37": 37}
FLOATS = {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}
ROWS = 24
_BINARY = ["addi", "subi", "muli", "andi", "ori", "xori", "minsi", "maxsi", "minui", "maxui"]
_DIVISIONS = ["divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi"]
_CMPI = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]
_CMPF = [
    "false",
    "oeq",
    "ogt",
    "oge",
    "olt",
    "ole",
    "one",
    "ord",
    "ueq",
    "ugt",
    "uge",
    "ult",
    "ule",
    "une",
    "uno",
    "true",
]
_EXACT = ["absf", "ceil", "floor", "trunc", "round", "roundeven", "sqrt"]
ROUTINES = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "cbrt",
    "erf",
    "erfc",
    "rsqrt",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "powf",
    "atan2",
]


def _float_bits(rng, type):
    number = rng.choice(
        [
            0.0,
            0.5,
            1.5,
            2.5,
            float("inf"),
            float("nan"),
            *(rng.uniform(0, 9) for _ in range(12)),
            rng.uniform(0, 6e4),
        ]
    )
    number *= rng.choice([1, -1])
    code = {"f16": "e", "f64": "d"}.get(type, "f")
    bits = int.from_bytes(struct.pack(f"<{code}", number), "little") >> 16 * (type == "bf16")
    return rng.choice([bits] * 6 + [rng.getrandbits(FLOATS[type]), rng.getrandbits(7)])


def _integer_bits(rng, type):
    width = INTEGERS[type]
    edges = [0, 1, -1, 1 << width - 1, (1 << width - 1) - 1]
    return rng.choice(
        [*edges, rng.randrange(-9, 9), *(rng.getrandbits(width) for _ in range(5))]
    ) % (1 << width)


class _Writer:
    def __init__(self, rng):
        self.rng, self.lines, self.count, self.results = rng, [], 0, []
        self.values = {type: [] for type in INTEGERS | FLOATS}
        self.depth = 0

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text):
        self.lines.append(f"{(name := self.name())} = {text}")
        return name

    def pick(self, type):
        return self.rng.choice(self.values[type][:2] + self.values[type][-4:])

    def constant(self, number, type):
        return self.emit(f"arith.constant {number} : {type}")

    def where(self, test, if_true, if_false, type):
        return self.emit(f"arith.select {self.emit(test)}, {if_true}, {if_false} : {type}")

    def convert(self, x, source, target, sign="u"):
        if "index" in (source, target) and source != target:
            name = "index_cast" if sign == "s" else "index_castui"
        elif INTEGERS[source] == INTEGERS[target]:
            return x
        else:
            name = "trunci" if INTEGERS[source] > INTEGERS[target] else f"ext{sign}i"
        return self.emit(f"arith.{name} {x} : {source} to {target}")

    def record(self, x, type, *, is_exact=True):
        self.results.append((self.lines[-1], type, is_exact))
        if type in FLOATS:
            bits = self.emit(f"arith.bitcast {x} : {type} to i{FLOATS[type]}")
            test, type = f"arith.cmpf uno, {x}, {x} : {type}", f"i{FLOATS[type]}"
            x = self.where(test, self.constant(-1, type), bits, type)
        word, column = self.convert(x, type, "i64"), self.constant(len(self.results) - 1, "index")
        self.lines.append(f"memref.store {word}, %out[%row, {column}] : memref<?x?xi64>")

    def integer(self, type):
        rng, x, y, width = self.rng, self.pick(type), self.pick(type), INTEGERS[type]
        match rng.choice(
            ["binary", "binary", "divide", "shift", "bits", "extended", "cast", "truncate"]
        ):
            case "divide" if width > 1:
                # No divisor is 0, and none is −1, by which the least integer overflows.
                above = self.emit(f"arith.addi {y}, {self.constant(1, type)} : {type}")
                test = f"arith.cmpi ule, {above}, {self.constant(1, type)} : {type}"
                y = self.where(test, self.constant(3, type), y, type)
                return self.emit(f"arith.{rng.choice(_DIVISIONS)} {x}, {y} : {type}")
            case "shift" if width > 1:
                count = self.emit(f"arith.remui {y}, {self.constant(width, type)} : {type}")
                if type == "index" and rng.random() < 0.5:
                    return self.emit(f"index.{rng.choice(['shl', 'shrs', 'shru'])} {x}, {count}")
                return self.emit(
                    f"arith.{rng.choice(['shli', 'shrsi', 'shrui'])} {x}, {count} : {type}"
                )
            case "bits" if type != "index":
                return self.emit(
                    f"math.{rng.choice(['absi', 'ctlz', 'cttz', 'ctpop'])} {x} : {type}"
                )
            case "extended" if type != "index":
                name, kind = self.name(), rng.choice(["mulsi", "mului", "addui"])
                self.lines.append(
                    f"{name}:2 = arith.{kind}_extended {x}, {y} : {type}{', i1' * (kind == 'addui')}"
                )
                return self.convert(f"{name}#1", "i1" if kind == "addui" else type, type)
            case "cast":
                source = rng.choice([*INTEGERS])
                return self.convert(self.pick(source), source, type, rng.choice("su"))
            case "truncate" if type != "index" and width > 1:
                source, sign = rng.choice([*FLOATS]), rng.choice("su")
                x, zero = self.pick(source), self.constant("0.0", source)
                size = self.emit(f"math.absf {x} : {source}")
                limit = self.constant(
                    f"{2.0 ** min(width - 1, 15 if source == 'f16' else 63):.17e}", source
                )
                x = self.where(
                    f"arith.cmpf olt, {size}, {limit} : {source}",
                    size if sign == "u" else x,
                    zero,
                    source,
                )
                return self.emit(f"arith.fpto{sign}i {x} : {source} to {type}")
        if type == "i1" and rng.random() < 0.8:
            other = rng.choice([*self.values])
            name = f"cmpf {rng.choice(_CMPF)}" if other in FLOATS else f"cmpi {rng.choice(_CMPI)}"
            return self.emit(f"arith.{name}, {self.pick(other)}, {self.pick(other)} : {other}")
        return self.emit(f"arith.{rng.choice(_BINARY)} {x}, {y} : {type}")

    def float(self, type):
        rng, x, y = self.rng, self.pick(type), self.pick(type)
        match rng.choice(["binary", "binary", "exact", "cast", "integer", "other"]):
            case "exact":
                return self.emit(f"math.{rng.choice(_EXACT)} {x} : {type}")
            case "cast" if FLOATS[source := rng.choice([*FLOATS])] != FLOATS[type]:
                name = "extf" if FLOATS[source] < FLOATS[type] else "truncf"
                return self.emit(f"arith.{name} {self.pick(source)} : {source} to {type}")
            case "integer":
                source = rng.choice([name for name in INTEGERS if name != "index"])
                return self.emit(
                    f"arith.{rng.choice('su')}itofp {self.pick(source)} : {source} to {type}"
                )
            case "other":
                # The sign of a NaN is not specified, and nor is which zero `minnumf` takes.
                y = self.where(
                    f"arith.cmpf ueq, {y}, {self.constant('0.0', type)} : {type}",
                    self.constant("-2.0", type),
                    y,
                    type,
                )
                choices = [
                    f"arith.negf {x}",
                    f"math.copysign {x}, {y}",
                    f"arith.minnumf {x}, {y}",
                    f"arith.maxnumf {y}, {x}",
                ]
                choices += [f"math.fma {x}, {y}, {self.pick(type)}"] * 2 * (FLOATS[type] > 16)
                return self.emit(f"{rng.choice(choices)} : {type}")
        name = rng.choice(["addf", "subf", "mulf", "divf", "remf", "minimumf", "maximumf"])
        return self.emit(f"arith.{name} {x}, {y} : {type}")

    def body(self, type, *arguments):
        """A few ops in a region, and the value that the last of them gives."""
        outer, self.values = self.values, {key: [*names] for key, names in self.values.items()}
        self.depth += 1
        for name, kind in arguments:
            self.values[kind].append(name)
        for _ in range(2):
            self.step(self.rng.choice([*self.values]))
        result = self.step(type)
        self.values, self.depth = outer, self.depth - 1
        return result

    def control(self, type):
        rng, name, carried, counter = self.rng, self.name(), self.name(), self.name()
        kind = rng.choice(["i8", "i32", "i64", "index"])
        few = self.emit(f"arith.remsi {self.pick(kind)}, {self.constant(5, kind)} : {kind}")
        step, first, add = (
            self.constant(rng.randint(1, 3), kind),
            self.pick(type),
            self.lines.append,
        )
        start = self.constant(rng.randint(-3, 1), kind)

        def arm(head, *arguments):
            add(f"{head} {{")
            add(f"scf.yield {self.body(type, *arguments)} : {type} }}")

        match rng.choice(["if", "for", "while", "switch"]):
            case "if":
                arm(f"{name} = scf.if {self.pick('i1')} -> {type}")
                arm("else")
            case "for":
                bounds = f"{counter} = {start} to {few} step {step}"
                arm(
                    f"{name} = scf.for {bounds} iter_args({carried} = {first}) -> ({type}) : {kind}",
                    (counter, kind),
                    (carried, type),
                )
            case "while":
                types = f"{type}, {kind}"
                add(
                    f"{name}:2 = scf.while ({carried} = {first}, {counter} = {start}) : ({types}) -> ({types}) {{"
                )
                test = self.emit(f"arith.cmpi slt, {counter}, {few} : {kind}")
                add(f"scf.condition({test}) {carried}, {counter} : {types} }} do {{")
                add(f"^bb0({carried}: {type}, {counter}: {kind}):")
                result = self.body(type, (counter, kind), (carried, type))
                add(
                    f"scf.yield {result}, {self.emit(f'arith.addi {counter}, {step} : {kind}')} : {types} }}"
                )
                return f"{name}#0"
            case _:
                add(f"{name} = scf.index_switch {self.convert(few, kind, 'index', 's')} -> {type}")
                for head in ("case 0", f"case {rng.choice([-1, 1, 2])}", "default"):
                    arm(head)
        return name

    def step(self, type):
        chance = self.rng.random()
        if chance < 0.08 and self.depth < 2:
            x = self.control(type)
        elif chance < 0.13:
            x = self.emit(
                f"arith.select {self.pick('i1')}, {self.pick(type)}, {self.pick(type)} : {type}"
            )
        else:
            x = self.float(type) if type in FLOATS else self.integer(type)
        self.values[type].append(x)
        return x


def program(seed, size=60, routines=2):
    """A program's text, and for each column of its output the op, its type and whether it is exact."""
    rng = random.Random(seed)
    w, types = _Writer(rng), [*INTEGERS, *FLOATS] * 2
    for k, type in enumerate(types):
        word = w.emit(
            f"memref.load %in[%row, {w.constant(k, 'index')}] : memref<{ROWS}x{len(types)}xi64>"
        )
        x = w.convert(word, "i64", f"i{FLOATS[type]}" if type in FLOATS else type)
        w.values[type].append(
            w.emit(f"arith.bitcast {x} : i{FLOATS[type]} to {type}") if type in FLOATS else x
        )
    for _ in range(size):
        w.record(w.step(type := rng.choice(types)), type)
    for k in range(routines):
        name, type = ROUTINES[(seed * routines + k) % len(ROUTINES)], rng.choice([*FLOATS])
        operands = ", ".join(w.pick(type) for _ in range(1 + (name in ("powf", "atan2"))))
        if name == "expm1":  # MLIR computes `exp(x) - 1`, which is exact enough only away from 0.
            size, one = w.emit(f"math.absf {operands} : {type}"), w.constant("1.0", type)
            operands = w.where(f"arith.cmpf olt, {size}, {one} : {type}", one, operands, type)
        w.record(w.emit(f"math.{name} {operands} : {type}"), type, is_exact=False)
    rows = [
        [(_float_bits if type in FLOATS else _integer_bits)(rng, type) for type in types]
        for _ in range(ROWS)
    ]
    table, body = f"memref<{ROWS}x{len(types)}xi64>", "\n  ".join(w.lines)
    return (
        f"""
memref.global constant @inputs : {table} = dense<{rows}>
func.func private @printMemrefI64(memref<*xi64>)
func.func @compute(%in: {table}, %out: memref<?x?xi64>, %row: index) {{
  {body}
  return
}}
func.func @main() {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %half = arith.constant {ROWS - 4} : index
  %rows = arith.constant {ROWS} : index
  %columns = arith.constant {len(w.results)} : index
  %in = memref.get_global @inputs : {table}
  %out = memref.alloc(%rows, %columns) : memref<?x?xi64>
  scf.parallel (%row) = (%c0) to (%half) step (%c1) {{
    func.call @compute(%in, %out, %row) : ({table}, memref<?x?xi64>, index) -> ()
  }}
  scf.for %row = %half to %rows step %c1 {{
    func.call @compute(%in, %out, %row) : ({table}, memref<?x?xi64>, index) -> ()
  }}
  %all = memref.cast %out : memref<?x?xi64> to memref<*xi64>
  call @printMemrefI64(%all) : (memref<*xi64>) -> ()
  return
}}
""",
        w.results,
    )
