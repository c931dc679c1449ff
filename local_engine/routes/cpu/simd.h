/* All that differs between processors: the vector width and four primitives.
 * The rest of the kernel is written on the compiler's own vector types. */
#pragma once
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

#if defined(__AVX512BW__)
#include <immintrin.h>
enum { LANES = 16, TILE = 8 }; /* TILE rows of two accumulators each must fit in registers. */
#elif defined(__AVX2__) && defined(__F16C__)
#include <immintrin.h>
enum { LANES = 8, TILE = 4 };
#elif defined(__aarch64__)
#include <arm_neon.h>
enum { LANES = 4, TILE = 8 };
#else
#error "the kernel needs AVX2, AVX-512 or NEON"
#endif

typedef uint16_t half;
typedef float floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int16_t shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

/* `widen` loads a pair of int8 into each lane, as int16. `dot` adds each lane's two products to `sum`. */
#if defined(__AVX512BW__)
INLINE ints widen(const int8_t *p) { return (ints)_mm512_cvtepi8_epi16(_mm256_loadu_si256((const void *)p)); }
INLINE floats load_half(const half *p) { return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)p)); }
INLINE void store_half(half *p, floats v) { _mm256_storeu_si256((void *)p, _mm512_cvtps_ph(v, 0)); }
INLINE ints dot(ints sum, ints a, ints b) {
#if defined(__AVX512VNNI__)
    /* Given the intrinsic, GCC 12 copies every accumulator on every use. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return sum + (ints)_mm512_madd_epi16((__m512i)a, (__m512i)b);
#endif
}
#elif defined(__AVX2__)
INLINE ints widen(const int8_t *p) { return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)p)); }
INLINE floats load_half(const half *p) { return _mm256_cvtph_ps(_mm_loadu_si128((const void *)p)); }
INLINE void store_half(half *p, floats v) { _mm_storeu_si128((void *)p, _mm256_cvtps_ph(v, 0)); }
INLINE ints dot(ints sum, ints a, ints b) { return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b); }
#else
INLINE ints widen(const int8_t *p) { return (ints)vmovl_s8(vld1_s8(p)); }
INLINE floats load_half(const half *p) { return (floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p))); }
INLINE void store_half(half *p, floats v) { vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32((float32x4_t)v))); }
INLINE ints dot(ints sum, ints a, ints b) {
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sum + (ints)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}
#endif

#define AT(p) (*(floats *)(p))
#define UNROLLED _Pragma("GCC unroll 16")

INLINE int least(int a, int b) { return a < b ? a : b; }
INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE floats splat(float x) { return x - (floats){0}; }
INLINE floats choose(ints mask, floats yes, floats no) { return (floats)((mask & (ints)yes) | (~mask & (ints)no)); }
INLINE floats larger(floats a, floats b) { return choose(a > b, a, b); }
INLINE floats magnitude(floats v) { return (floats)((ints)v & INT32_MAX); }

/* Adding 1.5 * 2^23 pushes the fraction out of the mantissa, which rounds to the nearest integer. */
INLINE ints nearest(floats v) { return (ints)(v + 0x1.8p23f) - 0x4b400000; }

INLINE float lane_sum(floats v) {
    float sum = 0;
    UNROLLED for (int i = 0; i < LANES; i++) sum += v[i];
    return sum;
}

INLINE float lane_max(floats v) {
    float top = v[0];
    UNROLLED for (int i = 1; i < LANES; i++) top = v[i] > top ? v[i] : top;
    return top;
}

/* e^x for x <= 0, to about 3e-6. It is exactly 1 at 0, and exactly 0 far below it. */
INLINE floats exp_negative(floats x) {
    ints n = nearest(x * 1.44269504f);
    floats r = x - __builtin_convertvector(n, floats) * 0.693147181f;
    floats series = 1.0f + r * (1.0f + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120)))));
    return choose(x < -60.0f, splat(0), series * (floats)((n + 127) << 23));
}
