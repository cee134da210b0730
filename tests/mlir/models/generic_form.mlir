// mlir-opt 21 layer.mlir --mlir-print-op-generic --mlir-print-debuginfo
#loc2 = loc("layer.mlir":3:18)
#loc3 = loc("layer.mlir":3:46)
#loc4 = loc("layer.mlir":4:18)
#loc7 = loc("layer.mlir":7:8)
#loc8 = loc("layer.mlir":7:19)
#loc9 = loc("layer.mlir":7:30)
#loc10 = loc("layer.mlir":7:41)
#loc12 = loc("layer.mlir":10:11)
#loc13 = loc("layer.mlir":11:12)
#loc16 = loc(unknown)
#loc20 = loc("layer.mlir":22:8)
#loc21 = loc("layer.mlir":22:19)
#loc33 = loc("layer.mlir":35:13)
#map = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1 * 2 + d4, d2 * 2 + d5, d6)>
#map1 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d4, d5, d6, d3)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map5 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map6 = affine_map<(d0, d1, d2) -> ()>
#map7 = affine_map<(d0, d1, d2) -> (d0, d1)>
"builtin.module"() ({
  "func.func"() <{function_type = (tensor<1x8x8x3xi8>, tensor<3x3x3x4xi8>, tensor<5x64xi8>) -> tensor<1x5xi32>, sym_name = "layer"}> ({
  ^bb0(%arg0: tensor<1x8x8x3xi8> loc("layer.mlir":3:18), %arg1: tensor<3x3x3x4xi8> loc("layer.mlir":3:46), %arg2: tensor<5x64xi8> loc("layer.mlir":4:18)):
    %0 = "arith.constant"() <{value = 0 : i8}> : () -> i8 loc(#loc5)
    %1 = "tensor.pad"(%arg0) <{operandSegmentSizes = array<i32: 1, 0, 0>, static_high = array<i64: 0, 1, 1, 0>, static_low = array<i64: 0, 1, 1, 0>}> ({
    ^bb0(%arg19: index loc("layer.mlir":7:8), %arg20: index loc("layer.mlir":7:19), %arg21: index loc("layer.mlir":7:30), %arg22: index loc("layer.mlir":7:41)):
      "tensor.yield"(%0) : (i8) -> () loc(#loc11)
    }) : (tensor<1x8x8x3xi8>) -> tensor<1x10x10x3xi8> loc(#loc6)
    %2 = "arith.constant"() <{value = dense<[100, -200, 300, -400]> : tensor<4xi32>}> : () -> tensor<4xi32> loc(#loc12)
    %3 = "tensor.empty"() : () -> tensor<1x4x4x4xi32> loc(#loc13)
    %4 = "linalg.broadcast"(%2, %3) <{dimensions = array<i64: 0, 1, 2>}> ({
    ^bb0(%arg17: i32 loc("layer.mlir":10:11), %arg18: i32 loc("layer.mlir":11:12)):
      "linalg.yield"(%arg17) : (i32) -> () loc(#loc14)
    }) : (tensor<4xi32>, tensor<1x4x4x4xi32>) -> tensor<1x4x4x4xi32> loc(#loc14)
    %5 = "linalg.conv_2d_nhwc_hwcf"(%1, %arg1, %4) <{operandSegmentSizes = array<i32: 2, 1>, strides = dense<2> : tensor<2xi64>}> ({
    ^bb0(%arg14: i8 loc(unknown), %arg15: i8 loc(unknown), %arg16: i32 loc(unknown)):
      %33 = "arith.extsi"(%arg14) : (i8) -> i32 loc(#loc16)
      %34 = "arith.extsi"(%arg15) : (i8) -> i32 loc(#loc16)
      %35 = "arith.muli"(%33, %34) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      %36 = "arith.addi"(%arg16, %35) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      "linalg.yield"(%36) : (i32) -> () loc(#loc16)
    }) {linalg.memoized_indexing_maps = [#map, #map1, #map2]} : (tensor<1x10x10x3xi8>, tensor<3x3x3x4xi8>, tensor<1x4x4x4xi32>) -> tensor<1x4x4x4xi32> loc(#loc15)
    %6 = "tensor.empty"() : () -> tensor<1x4x4x4xi8> loc(#loc17)
    %7 = "arith.constant"() <{value = 3.906250e-03 : f32}> : () -> f32 loc(#loc18)
    %8 = "linalg.generic"(%5, %6) <{indexing_maps = [#map3, #map3], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg12: i32 loc("layer.mlir":22:8), %arg13: i8 loc("layer.mlir":22:19)):
      %24 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32 loc(#loc22)
      %25 = "arith.constant"() <{value = 1.270000e+02 : f32}> : () -> f32 loc(#loc23)
      %26 = "arith.sitofp"(%arg12) : (i32) -> f32 loc(#loc24)
      %27 = "arith.mulf"(%26, %7) <{fastmath = #arith.fastmath<contract>}> : (f32, f32) -> f32 loc(#loc25)
      %28 = "math.roundeven"(%27) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32 loc(#loc26)
      %29 = "arith.cmpf"(%28, %24) <{fastmath = #arith.fastmath<none>, predicate = 9 : i64}> : (f32, f32) -> i1 loc(#loc27)
      %30 = "arith.select"(%29, %28, %24) : (i1, f32, f32) -> f32 loc(#loc28)
      %31 = "arith.minimumf"(%30, %25) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc29)
      %32 = "arith.fptosi"(%31) : (f32) -> i8 loc(#loc30)
      "linalg.yield"(%32) : (i8) -> () loc(#loc31)
    }) : (tensor<1x4x4x4xi32>, tensor<1x4x4x4xi8>) -> tensor<1x4x4x4xi8> loc(#loc19)
    %9 = "tensor.collapse_shape"(%8) <{reassociation = [[0], [1, 2, 3]]}> : (tensor<1x4x4x4xi8>) -> tensor<1x64xi8> loc(#loc32)
    %10 = "tensor.empty"() : () -> tensor<64x5xi8> loc(#loc33)
    %11 = "linalg.transpose"(%arg2, %10) <{permutation = array<i64: 1, 0>}> ({
    ^bb0(%arg10: i8 loc("layer.mlir":4:18), %arg11: i8 loc("layer.mlir":35:13)):
      "linalg.yield"(%arg10) : (i8) -> () loc(#loc34)
    }) : (tensor<5x64xi8>, tensor<64x5xi8>) -> tensor<64x5xi8> loc(#loc34)
    %12 = "arith.constant"() <{value = 0 : i32}> : () -> i32 loc(#loc35)
    %13 = "arith.constant"() <{value = 3 : i32}> : () -> i32 loc(#loc36)
    %14 = "arith.constant"() <{value = -2 : i32}> : () -> i32 loc(#loc37)
    %15 = "tensor.empty"() : () -> tensor<1x5xi32> loc(#loc38)
    %16 = "linalg.fill"(%12, %15) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg8: i32 loc(unknown), %arg9: i32 loc(unknown)):
      "linalg.yield"(%arg8) : (i32) -> () loc(#loc16)
    }) : (i32, tensor<1x5xi32>) -> tensor<1x5xi32> loc(#loc39)
    %17 = "linalg.quantized_matmul"(%9, %11, %13, %14, %16) <{operandSegmentSizes = array<i32: 4, 1>}> ({
    ^bb0(%arg3: i8 loc(unknown), %arg4: i8 loc(unknown), %arg5: i32 loc(unknown), %arg6: i32 loc(unknown), %arg7: i32 loc(unknown)):
      %18 = "arith.extsi"(%arg3) : (i8) -> i32 loc(#loc16)
      %19 = "arith.subi"(%18, %arg5) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      %20 = "arith.extsi"(%arg4) : (i8) -> i32 loc(#loc16)
      %21 = "arith.subi"(%20, %arg6) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      %22 = "arith.muli"(%19, %21) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      %23 = "arith.addi"(%arg7, %22) <{overflowFlags = #arith.overflow<none>}> : (i32, i32) -> i32 loc(#loc16)
      "linalg.yield"(%23) : (i32) -> () loc(#loc16)
    }) {linalg.memoized_indexing_maps = [#map4, #map5, #map6, #map6, #map7]} : (tensor<1x64xi8>, tensor<64x5xi8>, i32, i32, tensor<1x5xi32>) -> tensor<1x5xi32> loc(#loc40)
    "func.return"(%17) : (tensor<1x5xi32>) -> () loc(#loc41)
  }) : () -> () loc(#loc1)
}) : () -> () loc(#loc)
#loc = loc("layer.mlir":0:0)
#loc1 = loc("layer.mlir":3:1)
#loc5 = loc("layer.mlir":5:11)
#loc6 = loc("layer.mlir":6:13)
#loc11 = loc("layer.mlir":8:5)
#loc14 = loc("layer.mlir":12:12)
#loc15 = loc("layer.mlir":14:11)
#loc17 = loc("layer.mlir":17:12)
#loc18 = loc("layer.mlir":18:11)
#loc19 = loc("layer.mlir":19:11)
#loc22 = loc("layer.mlir":23:14)
#loc23 = loc("layer.mlir":24:13)
#loc24 = loc("layer.mlir":25:10)
#loc25 = loc("layer.mlir":26:10)
#loc26 = loc("layer.mlir":27:10)
#loc27 = loc("layer.mlir":28:10)
#loc28 = loc("layer.mlir":29:10)
#loc29 = loc("layer.mlir":30:10)
#loc30 = loc("layer.mlir":31:10)
#loc31 = loc("layer.mlir":32:5)
#loc32 = loc("layer.mlir":34:11)
#loc34 = loc("layer.mlir":36:14)
#loc35 = loc("layer.mlir":38:11)
#loc36 = loc("layer.mlir":39:9)
#loc37 = loc("layer.mlir":40:9)
#loc38 = loc("layer.mlir":41:13)
#loc39 = loc("layer.mlir":42:12)
#loc40 = loc("layer.mlir":43:13)
#loc41 = loc("layer.mlir":46:3)

