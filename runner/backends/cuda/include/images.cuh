// OpenCL C's images and samplers, on CUDA's textures and surfaces.
namespace opencl {

typedef uint sampler_t; // the sum of its constants in kernel_source/opencl_c.h

// A texture has its sampler built in, so an image has one for each. images.py fills this in.
template <int sides> struct image {
    ulong textures[32], surface, width, height, depth, channels;
};
typedef const image<1> *image1d_t;
typedef const image<2> *image2d_t;
typedef const image<3> *image3d_t;

template <int sides> int get_image_width(const image<sides> *of) { return of->width; }
template <int sides> int get_image_height(const image<sides> *of) { return of->height; }
inline int get_image_depth(image3d_t of) { return of->depth; }
inline int2 get_image_dim(image2d_t of) { return int2(of->width, of->height); }
inline int4 get_image_dim(image3d_t of) { return int4(of->width, of->height, of->depth, 0); }

inline float centre(float at) { return at; }
inline float centre(int at) { return at + 0.5f; }
template <class Texel, class T> Texel fetch(image1d_t from, sampler_t how, T at) {
    return tex1D<Texel>(__ldg(from->textures + how), centre(at));
}
template <class Texel, class T> Texel fetch(image2d_t from, sampler_t how, vector<T, 2> at) {
    return tex2D<Texel>(__ldg(from->textures + how), centre(at.x), centre(at.y));
}
template <class Texel, class T> Texel fetch(image3d_t from, sampler_t how, vector<T, 4> at) {
    return tex3D<Texel>(__ldg(from->textures + how), centre(at.x), centre(at.y), centre(at.z));
}

// These convert to the image's format, which CUDA C++'s own surface writes do not.
#define PIXEL "r"(pixel.x), "r"(pixel.y), "r"(pixel.z), "r"(pixel.w), "l"(__ldg(&to->surface))
inline void put(image1d_t to, int at, uint4 pixel) {
    asm volatile("sust.p.1d.v4.b32.zero [%4, {%5}], {%0, %1, %2, %3};" ::PIXEL, "r"(at));
}
inline void put(image2d_t to, int2 at, uint4 pixel) {
    asm volatile("sust.p.2d.v4.b32.zero [%4, {%5, %6}], {%0, %1, %2, %3};" ::PIXEL, "r"(at.x),
                 "r"(at.y));
}
inline void put(image3d_t to, int4 at, uint4 pixel) {
    asm volatile("sust.p.3d.v4.b32.zero [%4, {%5, %6, %7, %7}], {%0, %1, %2, %3};" ::PIXEL,
                 "r"(at.x), "r"(at.y), "r"(at.z));
}

#define READ_AND_WRITE(suffix, Pixel)                                                              \
    template <class Image, class At> Pixel read_image##suffix(Image from, sampler_t how, At at) {  \
        ::Pixel texel = fetch<::Pixel>(from, how, at);                                             \
        bool has_alpha = __ldg(&from->channels) == 4; /* or else it is 1, at the border too */     \
        return Pixel(texel.x, texel.y, texel.z, has_alpha ? texel.w : 1);                          \
    }                                                                                              \
    template <class Image, class At> Pixel read_image##suffix(Image from, At at) {                 \
        return read_image##suffix(from, sampler_t(0), at);                                         \
    }                                                                                              \
    template <class Image, class At> void write_image##suffix(Image to, At at, Pixel pixel) {      \
        put(to, at, as<uint4>(pixel));                                                             \
    }
READ_AND_WRITE(f, float4) READ_AND_WRITE(i, int4) READ_AND_WRITE(ui, uint4)

} // namespace opencl
