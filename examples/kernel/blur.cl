// Averages each pixel with its left and right neighbours. The sampler repeats those at the edge.
kernel void blur(read_only image2d_t picture, sampler_t edge, write_only image2d_t blurred) {
    int2 at = (int2)(get_global_id(0), get_global_id(1)), step = (int2)(1, 0);
    float4 sum = read_imagef(picture, edge, at - step) + read_imagef(picture, edge, at) +
                 read_imagef(picture, edge, at + step);
    write_imagef(blurred, at, sum / 3);
}
