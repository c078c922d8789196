"""Small whole-tensor MLIR functions, each with what NumPy makes of the same arguments."""

# ruff: noqa: E501
import re

import numpy as np

DTYPES = {"f32": "f4", "f16": "f2", "i64": "i8", "i32": "i4", "i8": "i1", "i1": "?", "ui8": "u1"}
CASES = {}


def case(name, signature, body, reference, before=""):
    """In the text, `<4x5>` is short for `tensor<4x5xf32>` and `<4xi32>` for `tensor<4xi32>`."""
    text = f"{before}\nfunc.func @main{signature} {{\n{body}\n}}\n"
    text = re.sub(r"(?<![\w>])<((?:[\d?]+x)*[\d?]+)>", r"tensor<\1xf32>", text)
    CASES[name] = re.sub(r"(?<![\w>])<((?:[\d?]+x)*u?[if]\d+)>", r"tensor<\1>", text), reference


def generic(result, maps, kinds, ins, outs, body):
    """`maps` is like "ij,j->ij"; `kinds` has a p or an r for each letter, in sorted order."""
    terms = re.split(",|->", maps)
    dims = ", ".join(sorted({letter for letter in maps if letter.isalpha()}))
    listed = ", ".join(
        f"affine_map<({dims}) -> ({', '.join(term)})>" for term in terms if term != "-"
    )
    iterators = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in kinds)
    return (
        f"{result} = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}}"
        f" ins({ins}) outs({outs}) {{\n^bb0{body}\n}} -> ({outs.partition(':')[2]})\n"
    )


def arguments(text, dynamic=7):
    random, arrays = np.random.default_rng(0), []
    signature = re.search(r"@main\((.*?)\)( ->| \{)", text)[1]
    for dims, element in re.findall(r"(?:tensor|memref)<((?:[\d?]+x)*)(\w+)", signature):
        shape = [dynamic if size == "?" else int(size) for size in dims.split("x")[:-1]]
        data = (
            random.normal(size=shape) if element[0] == "f" else random.integers(-99, 99, shape) | 1
        )
        arrays.append(np.asarray(data > 0 if element == "i1" else data).astype(DTYPES[element]))
    return arrays


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


case(
    "arith_on_tensors",
    "(%x: <33x50>, %y: <33x50>) -> (<33x50>, <33x50xi1>)",
    """%h = arith.constant dense<0.5> : <33x50>
    %n = arith.negf %x : <33x50>
    %f = math.fma %n, %h, %y : <33x50>
    %m = arith.maxnumf %f, %h : <33x50>
    %r = math.floor %m : <33x50>
    %c = arith.cmpf ugt, %x, %y : <33x50>
    return %r, %c : <33x50>, <33x50xi1>""",
    lambda x, y: (np.floor(np.maximum(y - x / 2, 0.5)), x > y),
)
case(
    "integer_division",
    "(%x: <40xi32>, %y: <40xi32>) -> (<40xi32>, <40xi32>, <40xi32>, <40xi32>, <40xi32>)",
    """%a = arith.floordivsi %x, %y : <40xi32>
    %b = arith.ceildivsi %x, %y : <40xi32>
    %c = arith.maxui %x, %y : <40xi32>
    %k = arith.constant dense<3> : <40xi32>
    %d = arith.shrui %x, %k : <40xi32>
    %e = arith.remui %x, %y : <40xi32>
    return %a, %b, %c, %d, %e : <40xi32>, <40xi32>, <40xi32>, <40xi32>, <40xi32>""",
    lambda x, y: (
        x // y,
        -(-x // y),
        np.maximum(x.view("u4"), y.view("u4")).view("i4"),
        (x.view("u4") >> 3).view("i4"),
        (x.view("u4") % y.view("u4")).view("i4"),
    ),
)
case(
    "casts",
    "(%x: <20xi8>, %m: <20xi1>) -> (<20>, <20xi32>)",
    """%a = arith.uitofp %x : <20xi8> to <20>
    %b = arith.extsi %m : <20xi1> to <20xi32>
    return %a, %b : <20>, <20xi32>""",
    lambda x, m: (x.view("u1").astype("f4"), -m.astype("i4")),
)
case(
    "generic_broadcast_and_transpose",
    "(%x: <50x20>, %b: <50>) -> <20x50>",
    "%e = tensor.empty() : <20x50>\n%k = arith.constant 0.25 : f64\n"
    + generic(
        "%r", "ji,j->ij", "pp", "%x, %b : <50x20>, <50>", "%e : <20x50>",
        """(%a: f32, %c: f32, %o: f32):
        %q = arith.truncf %k : f64 to f32
        %t = math.tanh %c : f32
        %i = linalg.index 0 : index
        %n = arith.index_cast %i : index to i32
        %f = arith.sitofp %n : i32 to f32
        %s = arith.addf %a, %t : f32
        %u = math.fma %f, %q, %s : f32
        linalg.yield %u : f32""",
    )
    + "return %r : <20x50>",
    lambda x, b: (x.T + np.tanh(b) + np.arange(20, dtype="f4")[:, None] / 4,),
)  # fmt: skip
case(
    "generic_sum_of_squares",
    "(%x: <30x70>, %s: <30>) -> <30>",
    generic(
        "%r", "ij->i", "pr", "%x : <30x70>", "%s : <30>",
        """(%a: f32, %o: f32):
        %m = arith.mulf %a, %a : f32
        %t = arith.addf %m, %o : f32
        linalg.yield %t : f32""",
    )
    + "return %r : <30>",
    lambda x, s: (s + (x * x).sum(1),),
)  # fmt: skip
case(
    "generic_matmul",
    "(%a: <40x24xf16>, %b: <56x24xf16>, %c: <40x56>) -> <40x56>",
    generic(
        "%r", "ik,jk->ij", "ppr", "%a, %b : <40x24xf16>, <56x24xf16>", "%c : <40x56>",
        """(%x: f16, %y: f16, %o: f32):
        %p = arith.extf %x : f16 to f32
        %q = arith.extf %y : f16 to f32
        %m = arith.mulf %p, %q : f32
        %t = arith.addf %o, %m : f32
        linalg.yield %t : f32""",
    )
    + "return %r : <40x56>",
    lambda a, b, c: (c + a.astype("f4") @ b.T.astype("f4"),),
)  # fmt: skip
case(
    "generic_argmax",
    "(%x: <9x300xi32>) -> (<9xi32>, <9xi64>)",
    "%v = arith.constant dense<-1000> : <9xi32>\n%p = arith.constant dense<0> : <9xi64>\n"
    + generic(
        "%r:2", "ij->i,i", "pr", "%x : <9x300xi32>", "%v, %p : <9xi32>, <9xi64>",
        """(%a: i32, %best: i32, %at: i64):
        %j = linalg.index 1 : index
        %n = arith.index_cast %j : index to i64
        %m = arith.maxsi %a, %best : i32
        %c = arith.cmpi sgt, %a, %best : i32
        %s = arith.select %c, %n, %at : i64
        linalg.yield %m, %s : i32, i64""",
    )
    + "return %r#0, %r#1 : <9xi32>, <9xi64>",
    lambda x: (x.max(1), x.argmax(1)),
)  # fmt: skip
case(
    "reduce_in_order",
    "(%x: <6x80>, %s: <6>) -> <6>",
    """%h = arith.constant 0.5 : f32
    %r = linalg.reduce ins(%x : <6x80>) outs(%s : <6>) dimensions = [1] (%a: f32, %o: f32) {
      %t = math.fma %o, %h, %a : f32
      linalg.yield %t : f32
    }
    return %r : <6>""",
    lambda x, s: (x @ 0.5 ** np.arange(79, -1, -1, dtype="f4"),),
)
case(
    "reduce_to_a_scalar",
    "(%x: <60x80>) -> f32",
    """%i = arith.constant dense<0x7F800000> : <f32>
    %r = linalg.reduce ins(%x : <60x80>) outs(%i : <f32>) dimensions = [0, 1] (%a: f32, %o: f32) {
      %c = arith.cmpf olt, %a, %o : f32
      %t = arith.select %c, %a, %o : f32
      linalg.yield %t : f32
    }
    %s = tensor.extract %r[] : <f32>
    return %s : f32""",
    lambda x: (x.min(),),
)
case(
    "embedding",
    "(%w: <2000x48>, %ids: <3x11xi64>) -> <3x11x48>",
    "%e = tensor.empty() : <3x11x48>\n"
    + generic(
        "%r", "ij->ijk", "ppp", "%ids : <3x11xi64>", "%e : <3x11x48>",
        """(%a: i64, %o: f32):
        %p = math.absi %a : i64
        %row = arith.index_cast %p : i64 to index
        %k = linalg.index 2 : index
        %v = tensor.extract %w[%row, %k] : <2000x48>
        linalg.yield %v : f32""",
    )
    + "return %r : <3x11x48>",
    lambda w, ids: (w[abs(ids)],),
)  # fmt: skip
case(
    "reversing_map",
    "(%x: <12>) -> <12>",
    """%e = tensor.empty() : <12>
    %r = linalg.generic {indexing_maps = [affine_map<(i) -> (11 - i)>, affine_map<(i) -> (i)>],
                         iterator_types = ["parallel"]} ins(%x : <12>) outs(%e : <12>) {
    ^bb0(%a: f32, %o: f32):
      linalg.yield %a : f32
    } -> <12>
    return %r : <12>""",
    lambda x: (x[::-1],),
)
case(
    "named_ops_and_a_call",
    "(%x: <24x40>, %v: <40>, %m: <24>) -> <24>",
    """%p = linalg.matvec ins(%x, %v : <24x40>, <40>) outs(%m : <24>) -> <24>
    %r = func.call @twice(%p) : (<24>) -> <24>
    %s = linalg.map { arith.subf } ins(%r, %m : <24>, <24>) outs(%m : <24>)
    return %s : <24>""",
    lambda x, v, m: (2 * (x @ v + m) - m,),
    before="""func.func private @twice(%a: <24>) -> <24> {
      %r = linalg.add ins(%a, %a : <24>, <24>) outs(%a : <24>) -> <24>
      return %r : <24>
    }""",
)
case(
    "convolution",
    "(%x: <1x9x9x4>, %w: <3x3x4x8>, %o: <1x4x4x8>) -> <1x4x4x8>",
    """%r = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : <2xi64>, dilations = dense<1> : <2xi64>}
      ins(%x, %w : <1x9x9x4>, <3x3x4x8>) outs(%o : <1x4x4x8>) -> <1x4x4x8>
    return %r : <1x4x4x8>""",
    lambda x, w, o: (
        o + sum(x[:, i : i + 7 : 2, j : j + 7 : 2] @ w[i, j] for i in range(3) for j in range(3)),
    ),
)
case(
    "constants",
    "(%x: <2x3>) -> <2x3>",
    """%a = arith.constant dense<[[1.0, 2.0, 3.5], [-4.0, 0x40000000, 6.0]]> : <2x3>
    %b = arith.constant dense_resource<weights> : <2x3>
    %s = arith.mulf %x, %a : <2x3>
    %r = arith.addf %s, %b : <2x3>
    return %r : <2x3>""",
    lambda x: (x * np.float32([[1, 2, 3.5], [-4, 2, 6]]) + np.arange(6, dtype="f4").reshape(2, 3),),
    before='{-# dialect_resources: { builtin: { weights: "0x04000000'
    + np.arange(6, dtype="f4").tobytes().hex()
    + '" } } #-}',
)
case(
    "pad_concat_slice",
    "(%x: <4x6>) -> <6x8>",
    """%z = arith.constant 9.0 : f32
    %p = tensor.pad %x low[1, 0] high[1, 2] {
    ^bb0(%i: index, %j: index):
      tensor.yield %z : f32
    } : <4x6> to <6x8>
    %c = tensor.concat dim(1) %p, %p : (<6x8>, <6x8>) -> <6x16>
    %r = tensor.extract_slice %c[0, 3] [6, 8] [1, 1] : <6x16> to <6x8>
    return %r : <6x8>""",
    lambda x: (np.tile(np.pad(x, ((1, 1), (0, 2)), constant_values=9), 2)[:, 3:11],),
)
case(
    "dynamic_softmax",
    "(%x: <?x?>) -> <?x?>",
    """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %m = tensor.dim %x, %c0 : <?x?>
    %n = tensor.dim %x, %c1 : <?x?>
    %e = tensor.empty(%m, %n) : <?x?>
    %r = linalg.softmax dimension(1) ins(%x : <?x?>) outs(%e : <?x?>) -> <?x?>
    return %r : <?x?>""",
    lambda x: (softmax(x),),
)
case(
    "loop_on_i32",
    "(%x: <16>) -> <16>",
    """%c1 = arith.constant 1 : i32
    %c4 = arith.constant 4 : i32
    %r = scf.for %i = %c1 to %c4 step %c1 iter_args(%a = %x) -> (<16>) : i32 {
      %f = arith.sitofp %i : i32 to f32
      %s = tensor.splat %f : <16>
      %n = arith.mulf %a, %s : <16>
      scf.yield %n : <16>
    }
    return %r : <16>""",
    lambda x: (x * 6,),
)
case(
    "forall",
    "(%x: <32>) -> <32>",
    """%r = scf.forall (%i) in (4) shared_outs(%o = %x) -> (<32>) {
      %at = affine.apply affine_map<(i) -> (i * 8)>(%i)
      %s = tensor.extract_slice %x[%at] [8] [1] : <32> to <8>
      %e = math.exp %s : <8>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %e into %o[%at] [8] [1] : <8> into <32>
      }
    }
    return %r : <32>""",
    lambda x: (np.exp(x),),
)
case(
    "memrefs",
    "(%a: memref<300x200xf32>, %b: memref<200x300xf32>) -> memref<300x300xf32>",
    """%z = arith.constant 0.0 : f32
    %t = memref.alloc() : memref<300x300xf32>
    %u = memref.alloc() : memref<300x300xf32>
    linalg.fill ins(%z : f32) outs(%t : memref<300x300xf32>)
    linalg.matmul ins(%a, %b : memref<300x200xf32>, memref<200x300xf32>) outs(%t : memref<300x300xf32>)
    linalg.abs ins(%t : memref<300x300xf32>) outs(%u : memref<300x300xf32>)
    memref.dealloc %t : memref<300x300xf32>
    return %u : memref<300x300xf32>""",
    lambda a, b: (abs(a @ b),),
)
case(
    "affine_loops",
    "(%a: memref<10xf32>) -> memref<9xf32>",
    """%d = memref.alloc() : memref<9xf32>
    affine.for %i = 0 to 9 {
      %x = affine.load %a[%i] : memref<10xf32>
      %y = affine.load %a[%i + 1] : memref<10xf32>
      %s = arith.subf %y, %x : f32
      affine.store %s, %d[%i] : memref<9xf32>
    }
    return %d : memref<9xf32>""",
    lambda a: (np.diff(a),),
)
case(
    "hivm_on_tensors",
    "(%x: <500x400>) -> <500x400>",
    """%e = tensor.empty() : <500x400>
    %c = tensor.empty() : <500x1>
    %l = hivm.hir.load ins(%x : <500x400>) outs(%e : <500x400>) -> <500x400>
    %m = hivm.hir.vreduce <max> ins(%l : <500x400>) outs(%c : <500x1>) reduce_dims = [1] -> <500x1>
    %d = hivm.hir.vsub ins(%l, %m : <500x400>, <500x1>) outs(%e : <500x400>) broadcast = [1] -> <500x400>
    %p = hivm.hir.vexp ins(%d : <500x400>) outs(%e : <500x400>) -> <500x400>
    %s = hivm.hir.vreduce <sum> ins(%p : <500x400>) outs(%c : <500x1>) reduce_dims = [1] -> <500x1>
    %b = hivm.hir.vbrc ins(%s : <500x1>) outs(%e : <500x400>) broadcast_dims = [1] -> <500x400>
    %r = hivm.hir.vdiv ins(%p, %b : <500x400>, <500x400>) outs(%e : <500x400>) -> <500x400>
    return %r : <500x400>""",
    lambda x: (softmax(x),),
)
case(
    "hivm_matmul",
    "(%a: <48x32xf16>, %b: <64x32xf16>) -> <48x64>",
    """%e = tensor.empty() : <48x64>
    %r = hivm.hir.matmul ins(%a, %b : <48x32xf16>, <64x32xf16>) outs(%e : <48x64>) b_transpose -> <48x64>
    return %r : <48x64>""",
    lambda a, b: (a.astype("f4") @ b.T.astype("f4"),),
)
case(
    "tiled_loops_on_large_tensors",
    "(%x: <512x256>) -> <512x256>",
    """%c0 = arith.constant 0 : index
    %step = arith.constant 100 : index
    %end = arith.constant 512 : index
    %y = math.absf %x : <512x256>
    %e = tensor.empty() : <512x256>
    %a = scf.for %i = %c0 to %end step %step iter_args(%o = %e) -> (<512x256>) {
      %n = affine.min affine_map<(i) -> (100, 512 - i)>(%i)
      %s = tensor.extract_slice %y[%i, 0] [%n, 256] [1, 1] : <512x256> to <?x256>
      %q = math.sqrt %s : <?x256>
      %u = tensor.insert_slice %q into %o[%i, 0] [%n, 256] [1, 1] : <?x256> into <512x256>
      scf.yield %u : <512x256>
    }
    %b = scf.forall (%i, %j) = (0, 0) to (512, 256) step (64, 128) shared_outs(%o = %x) -> (<512x256>) {
      %s = tensor.extract_slice %a[%i, %j] [64, 128] [1, 1] : <512x256> to <64x128>
      %t = tensor.extract_slice %o[%i, %j] [64, 128] [1, 1] : <512x256> to <64x128>
      %p = arith.addf %s, %t : <64x128>
      scf.forall.in_parallel {
        tensor.parallel_insert_slice %p into %o[%i, %j] [64, 128] [1, 1] : <64x128> into <512x256>
      }
    }
    %r = arith.mulf %b, %a : <512x256>
    return %r : <512x256>""",
    lambda x: ((abs(x) ** 0.5 + x) * abs(x) ** 0.5,),
)
