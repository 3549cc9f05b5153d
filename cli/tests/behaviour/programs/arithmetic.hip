// Arithmetic on the device against the same source on the host. Built with -ffp-contract=off.
#include "harness.hpp"

#include <hip/hip_fp16.h>

#include <cmath>
#include <limits>

// Without these, the host would compute with doubles where the device has floats.
using std::ceil, std::floor, std::fma, std::fmax, std::fmin, std::ldexp, std::rint, std::trunc;

// Random bits with a random number of leading zeros, so that all magnitudes occur.
__host__ __device__ static uint64_t any_size(unsigned i) { return noise(i) >> noise(~i) % 64; }

// Between -range and range.
template <class T>
__host__ __device__ static T real(unsigned i, T range) {
  return T(int64_t(noise(i))) * T(0x1p-63) * range;
}

CASE(division_of_32_bit_integers) {
  auto divide = [] __host__ __device__(unsigned i) {
    uint32_t a = noise(i), b = uint32_t(any_size(i + 5000) >> 16) | 2;
    return (a / b) ^ (a % b * 3) ^ uint32_t(int32_t(a) / int32_t(b)) * 5 ^ uint32_t(int32_t(a) % int32_t(b)) * 7;
  };
  AGREES(2000, divide);
}

CASE(division_of_64_bit_integers) {
  auto divide = [] __host__ __device__(unsigned i) {
    uint64_t a = any_size(i), b = any_size(i + 5000) | 2;
    int64_t signed_a = i & 1 ? -a : a, signed_b = i & 2 ? -b : b;
    return (a / b) ^ (a % b * 3) ^ uint64_t(signed_a / signed_b) * 5 ^ uint64_t(signed_a % signed_b) * 7;
  };
  AGREES(2000, divide);
}

CASE(bit_operations) {
  auto twiddle = [] __host__ __device__(unsigned i) {
    uint64_t a = any_size(i) | 1ull << i % 64, b = noise(i + 5000);
    uint64_t high = (unsigned __int128)a * b >> 64;
    return high + __builtin_clzll(a) + 64 * __builtin_ctzll(a) + 4096 * __builtin_popcountll(b) + __builtin_bswap64(b) +
           __builtin_bitreverse32(a) + __builtin_rotateleft32(b, a) + (int64_t(b) >> a % 64) + (b << i % 64) +
           int8_t(b) * int16_t(a) + uint8_t(b >> 8) * uint16_t(a >> 16);
  };
  AGREES(2000, twiddle);
}

template <class T>
static void check_rounded_operations() {
  auto basic = [] __host__ __device__(unsigned i) -> T {
    T a = real<T>(i, 1000), b = real<T>(i + 5000, 3);
    switch (i % 8) {
      case 0: return a + b;
      case 1: return a * b;
      case 2: return a / b;
      case 3: return fma(a, b, -a);
      case 4: return fmin(a, b) - fmax(a, -b);
      case 5: return floor(a) + ceil(b) + trunc(a * b) + rint(a);
      case 6: return ldexp(a, int(b * 10));
      default: return a * std::numeric_limits<T>::denorm_min();
    }
  };
  AGREES(2000, basic);
}

CASE(f32_rounds_exactly) { check_rounded_operations<float>(); }

CASE(f64_rounds_exactly) { check_rounded_operations<double>(); }

CASE(conversions) {
  auto convert = [] __host__ __device__(unsigned i) {
    uint64_t bits = any_size(i);
    double wide = real<double>(i, 2e9);
    switch (i % 8) {
      case 0: return double(float(bits));
      case 1: return double(-int64_t(bits / 2));
      case 2: return double(float(wide));
      case 3: return double(int(wide));
      case 4: return double(unsigned(fabs(float(wide))));
      case 5: return double(int64_t(wide * 1e6));
      case 6: return double(float(int(bits))) + float(uint8_t(bits >> 8));
      default: return double(unsigned(bits));
    }
  };
  AGREES(2000, convert);
}

CASE(infinities_and_nans) {
  auto classify = [] __host__ __device__(unsigned i) {
    const float special[] = {0.0f, -0.0f, 1.0f, -1e-42f, 3e38f, INFINITY, -INFINITY, NAN};
    float a = special[i % 8], b = special[i / 8], quotient = a / b;
    return (a < b) + 2 * (a == b) + 4 * !(a >= b) + 8 * bool(__builtin_isnan(quotient)) + 16 * bool(__builtin_isinf(a + b)) +
           32 * (quotient == 0) + 64 * bool(__builtin_isnan(fminf(a, b)));
  };
  AGREES(64, classify);
}

// Rounds to the 11 significant bits of an f16. One f16 operation done in f64 and rounded so is exact.
static float to_f16(double value) {
  double unit = std::ldexp(1.0, std::max(std::ilogb(value), -14) - 10);
  return std::nearbyint(value / unit) * unit;
}

CASE(f16_scalar_and_packed) {
  auto got = on_device<float>(1200, [] __device__(unsigned i) {
    __half a = __float2half(real<float>(i, 100)), b = __float2half(real<float>(i + 5000, 3));
    __half2 ab = __halves2half2(a, b), bb = __halves2half2(b, b);
    switch (i % 6) {
      case 0: return __half2float(__hadd(a, b));
      case 1: return __half2float(__hmul(a, b));
      case 2: return __half2float(__hfma(a, b, a));
      case 3: return __half2float(__hlt(a, b) ? a : b);
      case 4: return __low2float(__hadd2(ab, bb)) - __high2float(__hadd2(ab, bb));
      default: return __low2float(__hfma2(ab, bb, ab)) - __high2float(__hmul2(ab, bb));
    }
  });
  SAME(got, tabulate(1200, [](unsigned i) {
         double a = to_f16(real<float>(i, 100)), b = to_f16(real<float>(i + 5000, 3));
         float wanted[] = {to_f16(a + b), to_f16(a * b), to_f16(a * b + a), float(a < b ? a : b),
                           to_f16(a + b) - to_f16(b + b), to_f16(a * b + a) - to_f16(b * b)};
         return wanted[i % 6];
       }));
}

template <class T>
__host__ __device__ static T library_function(unsigned which, T x) {
  switch (which) {
    case 0: return sin(x);
    case 1: return cos(x * 65536);
    case 2: return tan(x);
    case 3: return exp(x);
    case 4: return log(fabs(x));
    case 5: return pow(fabs(x), x);
    case 6: return sqrt(fabs(x));
    case 7: return atan2(x, T(0.75));
    case 8: return tanh(x);
    case 9: return erf(x);
    case 10: return cbrt(x);
    case 11: return fmod(x * 64, T(0.75));
    case 12: return asin(x / 16);
    default: return hypot(x, T(3));
  }
}

template <class T>
static void check_library() {
  auto got = on_device<T>(1400, [] __device__(unsigned i) { return library_function(i % 14, real<T>(i, 10)); });
  for (unsigned i = 0; i < got.size(); i++) {
    double x = real<T>(i, 10), wanted = library_function(i % 14, x);
    if (!(std::fabs(got[i] - wanted) <= 8 * std::numeric_limits<T>::epsilon() * std::fabs(wanted)))
      FAIL("function %u of %.17g is %.17g, not %.17g", i % 14, x, double(got[i]), wanted);
  }
}

CASE(f32_library_functions) { check_library<float>(); }

CASE(f64_library_functions) { check_library<double>(); }
