// mlir-opt 21 layer.mlir --linalg-generalize-named-ops --canonicalize --mlir-print-debuginfo --mlir-print-elementsattrs-with-hex-if-larger=1
#loc2 = loc("layer.mlir":3:18)
#loc3 = loc("layer.mlir":3:46)
#loc4 = loc("layer.mlir":4:18)
#loc5 = loc(unknown)
#loc8 = loc("layer.mlir":7:8)
#loc9 = loc("layer.mlir":7:19)
#loc10 = loc("layer.mlir":7:30)
#loc11 = loc("layer.mlir":7:41)
#loc13 = loc("layer.mlir":11:12)
#loc15 = loc("layer.mlir":10:11)
#loc19 = loc("layer.mlir":22:8)
#loc20 = loc("layer.mlir":22:19)
#loc30 = loc("layer.mlir":35:13)
#map = affine_map<(d0, d1, d2, d3) -> (d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map2 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1 * 2 + d4, d2 * 2 + d5, d6)>
#map3 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d4, d5, d6, d3)>
#map4 = affine_map<(d0, d1, d2, d3, d4, d5, d6) -> (d0, d1, d2, d3)>
#map5 = affine_map<(d0, d1) -> (d1, d0)>
#map6 = affine_map<(d0, d1) -> (d0, d1)>
#map7 = affine_map<(d0, d1) -> ()>
#map8 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map9 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map10 = affine_map<(d0, d1, d2) -> ()>
#map11 = affine_map<(d0, d1, d2) -> (d0, d1)>
module {
  func.func @layer(%arg0: tensor<1x8x8x3xi8> loc("layer.mlir":3:18), %arg1: tensor<3x3x3x4xi8> loc("layer.mlir":3:46), %arg2: tensor<5x64xi8> loc("layer.mlir":4:18)) -> tensor<1x5xi32> {
    %c-2_i32 = arith.constant -2 : i32 loc(#loc5)
    %c3_i32 = arith.constant 3 : i32 loc(#loc5)
    %c0_i32 = arith.constant 0 : i32 loc(#loc5)
    %cst = arith.constant 1.270000e+02 : f32 loc(#loc5)
    %cst_0 = arith.constant 0.000000e+00 : f32 loc(#loc5)
    %cst_1 = arith.constant 3.906250e-03 : f32 loc(#loc5)
    %cst_2 = arith.constant dense<"0x6400000038FFFFFF2C01000070FEFFFF"> : tensor<4xi32> loc(#loc5)
    %c0_i8 = arith.constant 0 : i8 loc(#loc6)
    %padded = tensor.pad %arg0 low[0, 1, 1, 0] high[0, 1, 1, 0] {
    ^bb0(%arg3: index loc("layer.mlir":7:8), %arg4: index loc("layer.mlir":7:19), %arg5: index loc("layer.mlir":7:30), %arg6: index loc("layer.mlir":7:41)):
      tensor.yield %c0_i8 : i8 loc(#loc12)
    } : tensor<1x8x8x3xi8> to tensor<1x10x10x3xi8> loc(#loc7)
    %0 = tensor.empty() : tensor<1x4x4x4xi32> loc(#loc13)
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<4xi32>) outs(%0 : tensor<1x4x4x4xi32>) {
    ^bb0(%in: i32 loc("layer.mlir":10:11), %out: i32 loc("layer.mlir":11:12)):
      linalg.yield %in : i32 loc(#loc14)
    } -> tensor<1x4x4x4xi32> loc(#loc14)
    %2 = linalg.generic {indexing_maps = [#map2, #map3, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel", "reduction", "reduction", "reduction"]} ins(%padded, %arg1 : tensor<1x10x10x3xi8>, tensor<3x3x3x4xi8>) outs(%1 : tensor<1x4x4x4xi32>) {
    ^bb0(%in: i8 loc(unknown), %in_3: i8 loc(unknown), %out: i32 loc(unknown)):
      %10 = arith.extsi %in : i8 to i32 loc(#loc5)
      %11 = arith.extsi %in_3 : i8 to i32 loc(#loc5)
      %12 = arith.muli %10, %11 : i32 loc(#loc5)
      %13 = arith.addi %out, %12 : i32 loc(#loc5)
      linalg.yield %13 : i32 loc(#loc5)
    } -> tensor<1x4x4x4xi32> loc(#loc16)
    %3 = tensor.empty() : tensor<1x4x4x4xi8> loc(#loc17)
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%2 : tensor<1x4x4x4xi32>) outs(%3 : tensor<1x4x4x4xi8>) {
    ^bb0(%in: i32 loc("layer.mlir":22:8), %out: i8 loc("layer.mlir":22:19)):
      %10 = arith.sitofp %in : i32 to f32 loc(#loc21)
      %11 = arith.mulf %10, %cst_1 fastmath<contract> : f32 loc(#loc22)
      %12 = math.roundeven %11 : f32 loc(#loc23)
      %13 = arith.cmpf ugt, %12, %cst_0 : f32 loc(#loc24)
      %14 = arith.select %13, %12, %cst_0 : f32 loc(#loc25)
      %15 = arith.minimumf %14, %cst : f32 loc(#loc26)
      %16 = arith.fptosi %15 : f32 to i8 loc(#loc27)
      linalg.yield %16 : i8 loc(#loc28)
    } -> tensor<1x4x4x4xi8> loc(#loc18)
    %collapsed = tensor.collapse_shape %4 [[0], [1, 2, 3]] : tensor<1x4x4x4xi8> into tensor<1x64xi8> loc(#loc29)
    %5 = tensor.empty() : tensor<64x5xi8> loc(#loc30)
    %6 = linalg.generic {indexing_maps = [#map5, #map6], iterator_types = ["parallel", "parallel"]} ins(%arg2 : tensor<5x64xi8>) outs(%5 : tensor<64x5xi8>) {
    ^bb0(%in: i8 loc("layer.mlir":4:18), %out: i8 loc("layer.mlir":35:13)):
      linalg.yield %in : i8 loc(#loc31)
    } -> tensor<64x5xi8> loc(#loc31)
    %7 = tensor.empty() : tensor<1x5xi32> loc(#loc32)
    %8 = linalg.generic {indexing_maps = [#map7, #map6], iterator_types = ["parallel", "parallel"]} ins(%c0_i32 : i32) outs(%7 : tensor<1x5xi32>) {
    ^bb0(%in: i32 loc(unknown), %out: i32 loc(unknown)):
      linalg.yield %in : i32 loc(#loc5)
    } -> tensor<1x5xi32> loc(#loc33)
    %9 = linalg.generic {indexing_maps = [#map8, #map9, #map10, #map10, #map11], iterator_types = ["parallel", "parallel", "reduction"]} ins(%collapsed, %6, %c3_i32, %c-2_i32 : tensor<1x64xi8>, tensor<64x5xi8>, i32, i32) outs(%8 : tensor<1x5xi32>) {
    ^bb0(%in: i8 loc(unknown), %in_3: i8 loc(unknown), %in_4: i32 loc(unknown), %in_5: i32 loc(unknown), %out: i32 loc(unknown)):
      %10 = arith.extsi %in : i8 to i32 loc(#loc5)
      %11 = arith.subi %10, %in_4 : i32 loc(#loc5)
      %12 = arith.extsi %in_3 : i8 to i32 loc(#loc5)
      %13 = arith.subi %12, %in_5 : i32 loc(#loc5)
      %14 = arith.muli %11, %13 : i32 loc(#loc5)
      %15 = arith.addi %out, %14 : i32 loc(#loc5)
      linalg.yield %15 : i32 loc(#loc5)
    } -> tensor<1x5xi32> loc(#loc34)
    return %9 : tensor<1x5xi32> loc(#loc35)
  } loc(#loc1)
} loc(#loc)
#loc = loc("layer.mlir":0:0)
#loc1 = loc("layer.mlir":3:1)
#loc6 = loc("layer.mlir":5:11)
#loc7 = loc("layer.mlir":6:13)
#loc12 = loc("layer.mlir":8:5)
#loc14 = loc("layer.mlir":12:12)
#loc16 = loc("layer.mlir":14:11)
#loc17 = loc("layer.mlir":17:12)
#loc18 = loc("layer.mlir":19:11)
#loc21 = loc("layer.mlir":25:10)
#loc22 = loc("layer.mlir":26:10)
#loc23 = loc("layer.mlir":27:10)
#loc24 = loc("layer.mlir":28:10)
#loc25 = loc("layer.mlir":29:10)
#loc26 = loc("layer.mlir":30:10)
#loc27 = loc("layer.mlir":31:10)
#loc28 = loc("layer.mlir":32:5)
#loc29 = loc("layer.mlir":34:11)
#loc31 = loc("layer.mlir":36:14)
#loc32 = loc("layer.mlir":41:13)
#loc33 = loc("layer.mlir":42:12)
#loc34 = loc("layer.mlir":43:13)
#loc35 = loc("layer.mlir":46:3)

