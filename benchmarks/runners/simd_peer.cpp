// Calls the Simd library's quantized add, in the best instruction set that it was compiled for, and times it.

#include <chrono>

#include "Simd/SimdSynetQuantizedAdd.h"

#if defined(SIMD_AVX512BW_ENABLE)
namespace best = Simd::Avx512bw;
#elif defined(SIMD_AVX2_ENABLE)
namespace best = Simd::Avx2;
#elif defined(SIMD_SSE41_ENABLE)
namespace best = Simd::Sse41;
#elif defined(SIMD_NEON_ENABLE)
namespace best = Simd::Neon;
#else
namespace best = Simd::Base;
#endif

extern "C" {

// The scales and zero points are those of a, b and the sum.
void *create(size_t size, const float *scales, const int32_t *zero_points) {
    return best::SynetQuantizedAddInit(
        &size, 1, SimdTensorData8u, &scales[0], zero_points[0],
        &size, 1, SimdTensorData8u, &scales[1], zero_points[1],
        SimdConvolutionActivationIdentity, nullptr, SimdTensorData8u, &scales[2], zero_points[2]);
}

void destroy(Simd::SynetQuantizedAdd *add) { delete add; }

double seconds_per_call(Simd::SynetQuantizedAdd *add, const uint8_t *a, const uint8_t *b, uint8_t *sum, long count) {
    auto start = std::chrono::steady_clock::now();
    for (long i = 0; i < count; i++) add->Forward(a, b, sum);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / count;
}
}
