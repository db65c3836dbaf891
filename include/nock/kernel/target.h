/// Everything that names an instruction set. Each operation here is valid only where the constant
/// above it holds, and its caller has a portable definition with the same result.
///
/// Most are inline assembly: the operands choose the register width, and mnemonics, unlike the
/// names of builtins, are the same for every compiler and version.
#pragma once

#include "nock/kernel/types.h"

#ifdef __AVX2__
#define NOCK_AVX(...) __asm__(__VA_ARGS__)
// GCC takes a function whose only writes are in plain assembly to be pure, and drops calls to it.
#define NOCK_AVX_STORE(...) __asm__ volatile(__VA_ARGS__)
#else
#define NOCK_AVX(...) __builtin_unreachable()
#define NOCK_AVX_STORE(...) __builtin_unreachable()
#endif

namespace nock::kernel::target {

#if defined(__AVX512VL__) && defined(__AVX512BW__) && defined(__AVX512DQ__)
inline constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kVectorBytes = 32;
#else
inline constexpr int kVectorBytes = 16;
#endif

#ifdef __aarch64__
inline constexpr int kVectorRegisters = 32;
#else
inline constexpr int kVectorRegisters = kVectorBytes == 64 ? 32 : 16;
#endif

#if defined(__FMA__) || defined(__aarch64__)
inline constexpr bool kHasFma = true;
#else
inline constexpr bool kHasFma = false;
#endif

#if defined(__SSE4_1__) || defined(__aarch64__)
inline constexpr bool kHasScalarRounding = true;
#else
inline constexpr bool kHasScalarRounding = false;
#endif

#if defined(__F16C__) && defined(__AVX2__)
inline constexpr bool kHasF16c = true;
#else
inline constexpr bool kHasF16c = false;
#endif

inline constexpr bool kAvx512 = kVectorBytes == 64;

/// Whether `V` is exactly one xmm, ymm or zmm register of an AVX2 or AVX-512 target.
template <class V>
inline constexpr bool kAvxRegister =
    kVectorBytes >= 32 && sizeof(V) >= 16 && sizeof(V) <= kVectorBytes;

/// Clang takes no vector under 16 bytes as an operand, but a float of its size lives in the same
/// register.
template <class V>
using Operand = detail::Choose<sizeof(V) == 4, f32, detail::Choose<sizeof(V) == 8, f64, V>>;

// A builtin, so that the compiler can choose the operand order and fold a broadcast into it.
#if defined(__clang__)
template <class V>
inline constexpr bool kFusesVector = kHasFma;
template <class V>
NOCK_INLINE V fma(V a, V b, V c) {
#pragma clang fp contract(on)
  return a * b + c;
}
#elif defined(__aarch64__)
template <class V>
inline constexpr bool kFusesVector = sizeof(V) == 16;
template <class V>
NOCK_INLINE V fma(V a, V b, V c) {
  if constexpr (kSame<Element<V>, f32>) {
    return __builtin_aarch64_fmav4sf(a, b, c);
  } else {
    return __builtin_aarch64_fmav2df(a, b, c);
  }
}
#else
template <class V>
inline constexpr bool kFusesVector = kHasFma && sizeof(V) >= 16 && sizeof(V) <= kVectorBytes;
template <class V>
NOCK_INLINE V fma(V a, V b, V c) {
  constexpr int kCurrentRounding = 4;
  if constexpr (kSame<V, Vec<f32, 16>>) {
    return __builtin_ia32_vfmaddps512_mask(a, b, c, 0xffff, kCurrentRounding);
  } else if constexpr (kSame<V, Vec<f64, 8>>) {
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, 0xff, kCurrentRounding);
  } else if constexpr (kSame<V, Vec<f32, 8>>) {
    return __builtin_ia32_vfmaddps256(a, b, c);
  } else if constexpr (kSame<V, Vec<f64, 4>>) {
    return __builtin_ia32_vfmaddpd256(a, b, c);
  } else if constexpr (kSame<V, Vec<f32, 4>>) {
    return __builtin_ia32_vfmaddps(a, b, c);
  } else {
    return __builtin_ia32_vfmaddpd(a, b, c);
  }
}
#endif

// Sets `result` by the single- or double-precision form of an instruction, as `V` requires.
#define NOCK_AVX_FLOATING(mnemonic, operands, ...)                  \
  if constexpr (kSame<Element<V>, f32>) {                           \
    NOCK_AVX(mnemonic "ps " operands : "=v"(result) : __VA_ARGS__); \
  } else {                                                          \
    NOCK_AVX(mnemonic "pd " operands : "=v"(result) : __VA_ARGS__); \
  }

template <class V>
inline constexpr bool kAvxFloating = kAvxRegister<V> && Floating<V>;

/// `a > b ? a : b`.
template <class V>
NOCK_INLINE V larger([[maybe_unused]] V a, [[maybe_unused]] V b) {
  V result{};
  NOCK_AVX_FLOATING("vmax", "%2, %1, %0", "v"(a), "v"(b))
  return result;
}

/// `a < b ? a : b`.
template <class V>
NOCK_INLINE V smaller([[maybe_unused]] V a, [[maybe_unused]] V b) {
  V result{};
  NOCK_AVX_FLOATING("vmin", "%2, %1, %0", "v"(a), "v"(b))
  return result;
}

template <class V>
NOCK_INLINE V sqrt([[maybe_unused]] V v) {
  V result{};
  NOCK_AVX_FLOATING("vsqrt", "%1, %0", "v"(v))
  return result;
}

/// Numbered as the instruction's immediate.
enum class Rounding : u8 { kNearestEven = 8, kDown = 9, kUp = 10, kTowardZero = 11 };

template <Rounding Mode, class V>
NOCK_INLINE V round([[maybe_unused]] V v) {
  V result{};
  if constexpr (kAvx512) {
    NOCK_AVX_FLOATING("vrndscale", "%2, %1, %0", "v"(v), "i"(static_cast<int>(Mode)))
  } else {
    NOCK_AVX_FLOATING("vround", "%2, %1, %0", "v"(v), "i"(static_cast<int>(Mode)))
  }
  return result;
}

template <class V>
inline constexpr bool kScales = kAvx512 && kAvxFloating<V>;

/// `v * 2^exponent`, rounded once.
template <class V>
NOCK_INLINE V scale([[maybe_unused]] V v, [[maybe_unused]] V exponent) {
  V result{};
  NOCK_AVX_FLOATING("vscalef", "%2, %1, %0", "v"(v), "v"(exponent))
  return result;
}

/// For a mask that is a `kAvxRegister`.
template <class M>
NOCK_INLINE bool any([[maybe_unused]] M mask) {
  u16 bits = 0;
  if constexpr (kAvx512) {
    NOCK_AVX("vpmovd2m %1, %0" : "=k"(bits) : "v"(mask));
  } else {
    NOCK_AVX("vmovmskps %1, %k0" : "=r"(bits) : "x"(mask));
  }
  return bits != 0;
}

template <int N>
inline constexpr bool kConvertsF16 = kHasF16c && kAvxRegister<Vec<f32, N>>;

template <int N>
NOCK_INLINE Vec<f32, N> from_f16([[maybe_unused]] Vec<u16, N> bits) {
  Vec<f32, N> result{};
  NOCK_AVX("vcvtph2ps %1, %0" : "=v"(result) : "v"(detail::bit_cast<Operand<Vec<u16, N>>>(bits)));
  return result;
}

template <int N>
NOCK_INLINE Vec<u16, N> to_f16([[maybe_unused]] Vec<f32, N> v) {
  Operand<Vec<u16, N>> result{};
  NOCK_AVX("vcvtps2ph $0, %1, %0" : "=v"(result) : "v"(v));
  return detail::bit_cast<Vec<u16, N>>(result);
}

/// Whether a prefix of `V` can be moved without touching the memory behind it.
template <class V>
inline constexpr bool kMasksMemory =
    kAvx512 ? sizeof(V) >= 4 && sizeof(V) <= 64 : kAvxRegister<V> && sizeof(Element<V>) >= 4;

/// The memory of a `V`, at any address and of any type.
template <class V>
struct __attribute__((may_alias)) Bytes {
  u8 bytes[sizeof(V)];
};

/// The mask operand of a move of `count` lanes: bits for AVX-512, 32-bit lanes for AVX2.
template <class V>
NOCK_INLINE auto prefix_mask(int count) {
  if constexpr (kAvx512) {
    return (u32{1} << count) - 1;
  } else {
    constexpr int kWordsPerLane = sizeof(Element<V>) / 4;
    return [=]<int... I>(detail::Indices<I...>) NOCK_INLINE_LAMBDA {
      return Mask<sizeof...(I)>{(I / kWordsPerLane)...} < count;
    }(detail::kIndices<sizeof(V) / 4>);
  }
}

template <class V>
NOCK_INLINE V load_prefix(const void* address, int count) {
  [[maybe_unused]] const auto* source = static_cast<const Bytes<V>*>(address);
  [[maybe_unused]] const auto mask = prefix_mask<V>(count);
  Operand<V> result{};
  if constexpr (kAvx512) {
    NOCK_AVX("vmovdqu%c3 %1, %0%{%2%}%{z%}" : "=v"(result) : "m"(*source), "Yk"(mask),
             "i"(8 * sizeof(Element<V>)));
  } else {
    NOCK_AVX("vmaskmovps %1, %2, %0" : "=x"(result) : "m"(*source), "x"(mask));
  }
  return detail::bit_cast<V>(result);
}

template <class V>
NOCK_INLINE void store_prefix(void* address, V v, int count) {
  [[maybe_unused]] auto* destination = static_cast<Bytes<V>*>(address);
  // Clang does not instantiate a type for an assembly output, and refuses an incomplete one.
  static_assert(sizeof(Bytes<V>) == sizeof(V));
  [[maybe_unused]] const auto mask = prefix_mask<V>(count);
  [[maybe_unused]] const auto value = detail::bit_cast<Operand<V>>(v);
  if constexpr (kAvx512) {
    NOCK_AVX_STORE("vmovdqu%c3 %1, %0%{%2%}" : "+m"(*destination) : "v"(value), "Yk"(mask),
                   "i"(8 * sizeof(Element<V>)));
  } else {
    NOCK_AVX_STORE("vmaskmovps %1, %2, %0" : "+m"(*destination) : "x"(value), "x"(mask));
  }
}

/// The 16 bytes at `address`, repeated through a wider `V` by the load itself.
template <class V>
NOCK_INLINE V load_repeated(const void* address) {
  [[maybe_unused]] const auto* source = static_cast<const Bytes<Vec<u8, 16>>*>(address);
  V result{};
  if constexpr (sizeof(V) == 64) {
    NOCK_AVX("vbroadcastf32x4 %1, %0" : "=v"(result) : "m"(*source));
  } else {
    NOCK_AVX("vbroadcastf128 %1, %0" : "=x"(result) : "m"(*source));
  }
  return result;
}

}  // namespace nock::kernel::target

#undef NOCK_AVX_FLOATING
#undef NOCK_AVX_STORE
#undef NOCK_AVX
