// A padded, strided convolution with a bias and a ReLU, and then a quantised dense layer.
#all = affine_map<(n, h, w, f) -> (n, h, w, f)>
func.func @layer(%image: tensor<1x8x8x3xi8>, %filters: tensor<3x3x3x4xi8>,
                 %weights: tensor<5x64xi8>) -> tensor<1x5xi32> {
  %zero = arith.constant 0 : i8
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : i8
  } : tensor<1x8x8x3xi8> to tensor<1x10x10x3xi8>
  %bias = arith.constant dense<[100, -200, 300, -400]> : tensor<4xi32>
  %empty = tensor.empty() : tensor<1x4x4x4xi32>
  %start = linalg.broadcast ins(%bias : tensor<4xi32>) outs(%empty : tensor<1x4x4x4xi32>)
           dimensions = [0, 1, 2]
  %sums = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
          ins(%padded, %filters : tensor<1x10x10x3xi8>, tensor<3x3x3x4xi8>)
          outs(%start : tensor<1x4x4x4xi32>) -> tensor<1x4x4x4xi32>
  %bytes = tensor.empty() : tensor<1x4x4x4xi8>
  %step = arith.constant 3.90625e-03 : f32
  %relu = linalg.generic {indexing_maps = [#all, #all],
                          iterator_types = ["parallel", "parallel", "parallel", "parallel"]}
          ins(%sums : tensor<1x4x4x4xi32>) outs(%bytes : tensor<1x4x4x4xi8>) {
  ^bb0(%sum: i32, %unused: i8):
    %least = arith.constant 0.0 : f32
    %most = arith.constant 127.0 : f32
    %0 = arith.sitofp %sum : i32 to f32
    %1 = arith.mulf %0, %step fastmath<contract> : f32
    %2 = math.roundeven %1 : f32
    %3 = arith.cmpf ugt, %2, %least : f32
    %4 = arith.select %3, %2, %least : f32
    %5 = arith.minimumf %4, %most : f32
    %6 = arith.fptosi %5 : f32 to i8
    linalg.yield %6 : i8
  } -> tensor<1x4x4x4xi8>
  %flat = tensor.collapse_shape %relu [[0], [1, 2, 3]] : tensor<1x4x4x4xi8> into tensor<1x64xi8>
  %turned = tensor.empty() : tensor<64x5xi8>
  %upright = linalg.transpose ins(%weights : tensor<5x64xi8>) outs(%turned : tensor<64x5xi8>)
             permutation = [1, 0]
  %none = arith.constant 0 : i32
  %za = arith.constant 3 : i32
  %zb = arith.constant -2 : i32
  %logits = tensor.empty() : tensor<1x5xi32>
  %zeros = linalg.fill ins(%none : i32) outs(%logits : tensor<1x5xi32>) -> tensor<1x5xi32>
  %result = linalg.quantized_matmul
            ins(%flat, %upright, %za, %zb : tensor<1x64xi8>, tensor<64x5xi8>, i32, i32)
            outs(%zeros : tensor<1x5xi32>) -> tensor<1x5xi32>
  return %result : tensor<1x5xi32>
}
