# For `image_transport republish` from `depth` to compressedDepth: see docs/evaluation.md#bags.
# Its defaults overflow under 152 mm. These hold from 1.7 mm, in steps of 0.09 mm at 100 mm.
/**:
  ros__parameters:
    out.compressedDepth.depth_max: 1.0
    out.compressedDepth.depth_quantization: 10.0
