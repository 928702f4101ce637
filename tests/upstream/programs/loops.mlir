// Loops of `scf`, `affine` and `cf`, on the host and inside kernels.
func.func private @printMemrefI32(memref<*xi32>)

func.func @show(%m: memref<6x7xi32>) {
  %u = memref.cast %m : memref<6x7xi32> to memref<*xi32>
  call @printMemrefI32(%u) : (memref<*xi32>) -> ()
  return
}

func.func @collatz(%start: i32) -> i32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c3 = arith.constant 3 : i32
  cf.br ^test(%start, %c0 : i32, i32)
^test(%x: i32, %steps: i32):
  %done = arith.cmpi sle, %x, %c1 : i32
  %more = arith.addi %steps, %c1 : i32
  cf.cond_br %done, ^exit, ^step
^step:
  %bit = arith.andi %x, %c1 : i32
  cf.switch %bit : i32, [default: ^odd, 0: ^even(%x : i32)]
^even(%y: i32):
  %half = arith.shrsi %y, %c1 : i32
  cf.br ^test(%half, %more : i32, i32)
^odd:
  %triple = arith.muli %x, %c3 : i32
  %next = arith.addi %triple, %c1 : i32
  cf.br ^test(%next, %more : i32, i32)
^exit:
  return %steps : i32
}

func.func @fibonacci(%n: i32) -> i32 {
  %c1 = arith.constant 1 : i32
  %small = arith.cmpi sle, %n, %c1 : i32
  %r = scf.if %small -> i32 {
    scf.yield %n : i32
  } else {
    %a = arith.subi %n, %c1 : i32
    %b = arith.subi %a, %c1 : i32
    %x = func.call @fibonacci(%a) : (i32) -> i32
    %y = func.call @fibonacci(%b) : (i32) -> i32
    %s = arith.addi %x, %y : i32
    scf.yield %s : i32
  }
  return %r : i32
}

func.func @main() {
  %c0 = index.constant 0
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c6 = arith.constant 6 : index
  %c7 = arith.constant 7 : index
  %zero = arith.constant 0 : i32
  %ten = arith.constant 10 : i32
  %m = memref.alloc() : memref<6x7xi32>

  scf.forall (%i, %j) in (6, %c7) {
    %k = affine.linearize_index [%i, %j] by (6, 7) : index
    %w = index.casts %k : index to i32
    %steps = func.call @collatz(%w) : (i32) -> i32
    memref.store %steps, %m[%i, %j] : memref<6x7xi32>
  }
  call @show(%m) : (memref<6x7xi32>) -> ()

  // Steps, a switch, a `while` whose results are not what it carries, and private memory.
  scf.parallel (%j, %i) = (%c1, %c0) to (%c7, %c6) step (%c2, %c1) {
    %x = memref.load %m[%i, %j] : memref<6x7xi32>
    %digits = memref.alloca() : memref<4xi32>
    %count = scf.while (%rest = %x, %n = %c0) : (i32, index) -> (index) {
      %digit = arith.remui %rest, %ten : i32
      memref.store %digit, %digits[%n] : memref<4xi32>
      %goes_on = arith.cmpi uge, %rest, %ten : i32
      scf.condition(%goes_on) %n : index
    } do {
    ^bb0(%n: index):
      %next = index.add %n, %c1
      %rest = arith.divui %x, %ten : i32
      %last = arith.remui %rest, %ten : i32
      scf.yield %last, %next : i32, index
    }
    %y = scf.index_switch %i -> i32
    case 1 {
      %top = memref.load %digits[%count] : memref<4xi32>
      scf.yield %top : i32
    }
    case 4 {
      %sum = scf.for %k = %zero to %x step %ten iter_args(%s = %ten) -> i32 : i32 {
        %t = arith.subi %s, %k : i32
        scf.yield %t : i32
      }
      scf.yield %sum : i32
    }
    default {
      scf.yield %zero : i32
    }
    memref.store %y, %m[%i, %j] : memref<6x7xi32>
  }
  call @show(%m) : (memref<6x7xi32>) -> ()

  // Tiles with ragged ends, and expressions that round down.
  affine.parallel (%t) = (0) to (symbol(%c7)) step (3) {
    affine.for %j = affine_map<(t) -> (t)>(%t) to min affine_map<(t)[n] -> (t + 3, n)>(%t)[%c7] {
      affine.for %i = 0 to 6 step 2 {
        affine.if affine_set<(i, j) : (i - j + 2 >= 0, j mod 2 == 0)>(%i, %j) {
          %k = affine.apply affine_map<(i, j)[n] -> ((i - 5) floordiv 2 * n + (j - 9) mod 4 + (i - j) ceildiv 3)>(%i, %j)[%c7]
          %w = arith.index_cast %k : index to i32
          affine.store %w, %m[%i + 1, -%j + 6] : memref<6x7xi32>
        }
      }
    }
  }
  call @show(%m) : (memref<6x7xi32>) -> ()

  // Reductions: by a known op, by a region, and of a loop that never runs.
  %many = arith.constant 5000 : index
  %sum, %least = scf.parallel (%k, %l) = (%c0, %c0) to (%many, %c2) step (%c1, %c1) init (%ten, %ten) -> (i32, i32) {
    %at:3 = affine.delinearize_index %k into (6, 7) : index, index, index
    %x = memref.load %m[%at#1, %at#2] : memref<6x7xi32>
    scf.reduce(%x, %x : i32, i32) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %less = arith.cmpi slt, %a, %b : i32
      %s = arith.select %less, %a, %b : i32
      scf.reduce.return %s : i32
    }
  }
  vector.print %sum : i32
  vector.print %least : i32
  %f = call @fibonacci(%ten) : (i32) -> i32
  %n = arith.index_cast %f : i32 to index
  %none = scf.parallel (%k) = (%n) to (%c6) step (%c1) init (%f) -> i32 {
    scf.reduce(%ten : i32) {
    ^bb0(%a: i32, %b: i32):
      scf.reduce.return %b : i32
    }
  }
  vector.print %none : i32
  %total = affine.parallel (%i, %j) = (0, 0) to (6, 7) reduce ("addi") -> i32 {
    %x = affine.load %m[%i, %j] : memref<6x7xi32>
    affine.yield %x : i32
  }
  vector.print %total : i32

  // A parallel loop that prints stays on the host.
  scf.parallel (%i) = (%c0) to (%c2) step (%c1) {
    %v = vector.transfer_read %m[%i, %c2], %ten : memref<6x7xi32>, vector<2x6xi32>
    vector.print %v : vector<2x6xi32>
  }
  return
}
