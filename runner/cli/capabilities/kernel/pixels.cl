kernel void pixels(read_only image2d_t picture, sampler_t how, global float *out) {
    int2 place = (int2)(get_global_id(0), get_global_id(1));
    out[place.y * get_global_size(0) + place.x] = read_imagef(picture, how, place).x;
}
