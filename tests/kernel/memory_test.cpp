#include "nock/kernel/memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>
#include <random>
#include <stdexcept>
#include <vector>

#include "kernel/half_precision.h"
#include "kernel/lanes.h"

namespace nock::kernel {
namespace {

/// A page of memory with an inaccessible one behind it.
class GuardedPage {
 public:
  GuardedPage() {
    void* pages = mmap(nullptr, 2 * size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages, size_, PROT_READ | PROT_WRITE) != 0) {
      throw std::runtime_error("cannot map a guarded page");
    }
    begin_ = static_cast<u8*>(pages);
  }
  GuardedPage(const GuardedPage&) = delete;
  GuardedPage& operator=(const GuardedPage&) = delete;
  ~GuardedPage() { munmap(begin_, 2 * size_); }

  /// The last `count` elements before the guard.
  template <class S>
  S* last(i64 count) {
    return reinterpret_cast<S*>(begin_ + size_) - count;
  }

 private:
  size_t size_ = sysconf(_SC_PAGESIZE);
  u8* begin_ = nullptr;
};

template <class S>
Compute<S> value_of(S stored) {
  if constexpr (kSame<S, boolean>) {
    return stored.bits != 0 ? -1 : 0;
  } else if constexpr (std::is_class_v<S>) {
    return static_cast<f32>(HalfFormat<S>::value(stored.bits));
  } else {
    return stored;
  }
}

enum class Access { kContiguous, kStrided, kGathered };

/// Copies `count` of `N` elements and leaves the loaded vector in `loaded`.
template <class S, int N>
void copy(Access access, const S* source, S* destination, i64 stride, int count,
          Compute<S>* loaded) {
  const auto run = [&](auto lanes) {
    if (access == Access::kContiguous) {
      write_lanes(loaded, load<N>(source, lanes));
      store(destination, read_lanes<N>(loaded), lanes);
      return;
    }
    write_lanes(loaded, access == Access::kStrided
                            ? load_strided<N>(source, stride, lanes)
                            : gather(source, iota<i64, N>() * stride, lanes));
    store_strided(destination, stride, read_lanes<N>(loaded), lanes);
  };
  if (count == N) {
    run(Full{});
  } else {
    run(Tail{count});
  }
}

/// The last active lane ends at the guard, so touching the next one would crash.
template <class S>
__attribute__((noinline)) void check_copy(decltype(&copy<S, 1>) copy, int width, Access access,
                                          int count) {
  static GuardedPage source_page;
  static GuardedPage destination_page;
  const i64 stride = access == Access::kContiguous ? 1 : 3;
  const i64 span = (count - 1) * stride + 1;
  S* source = source_page.last<S>(span);
  S* destination = destination_page.last<S>(span);
  std::mt19937_64 random(count);
  for (i64 i = 0; i < span; ++i) {
    const u64 bits = random() % 4 == 0 ? 0 : random();
    std::memcpy(&source[i], &bits, sizeof(S));
  }
  std::memset(destination, 0x55, span * sizeof(S));
  const Compute<S> untouched = value_of(destination[0]);

  std::array<Compute<S>, 16> loaded{};
  copy(access, source, destination, stride, count, loaded.data());

  bool correct = true;
  for (int i = 0; i < width; ++i) {
    correct &= identical(loaded[i], i < count ? value_of(source[i * stride]) : 0);
  }
  for (i64 i = 0; i < span; ++i) {
    const bool written = i % stride == 0;
    correct &= identical(value_of(destination[i]), written ? value_of(source[i]) : untouched);
    if constexpr (kSame<S, boolean>) correct &= !written || destination[i].bits <= 1;
  }
  EXPECT_TRUE(correct) << count << " of " << width << " lanes, access " << static_cast<int>(access);
}

template <class S>
void check_copies() {
  for_each_width<kLanes<Compute<S>>>([]<int N>() {
    for (const Access access : {Access::kContiguous, Access::kStrided, Access::kGathered}) {
      for (int count = 1; count <= N; ++count) check_copy<S>(copy<S, N>, N, access, count);
    }
  });
}

TEST(Memory, Boolean) { check_copies<boolean>(); }
TEST(Memory, U8) { check_copies<u8>(); }
TEST(Memory, I8) { check_copies<i8>(); }
TEST(Memory, I16) { check_copies<i16>(); }
TEST(Memory, I32) { check_copies<i32>(); }
TEST(Memory, I64) { check_copies<i64>(); }
TEST(Memory, Bf16) { check_copies<bf16>(); }
TEST(Memory, F16) { check_copies<f16>(); }
TEST(Memory, F32) { check_copies<f32>(); }
TEST(Memory, F64) { check_copies<f64>(); }

TEST(Memory, StridesMayBeNegativeOrZero) {
  const std::array<f32, 4> values = {1, 2, 3, 4};
  EXPECT_EQ(load_strided<4>(&values[3], -1)[3], 1);
  EXPECT_EQ(load_strided<4>(&values[1], 0)[3], 2);
}

/// Loads every value, and stores it, the tie above it and the floats next to that tie.
template <class S>
void check_every_half_precision_value() {
  using Format = HalfFormat<S>;
  std::vector<S> all;
  std::vector<f32> inputs = {std::bit_cast<f32>(0x7f800001U),
                             std::bit_cast<f32>(0xffffffffU),
                             std::bit_cast<f32>(0x7fffffffU),
                             65520,
                             65519.996F,
                             1e5F,
                             3.4e38F};
  inputs.resize(16);
  for (int bits = 0; bits < 0x10000; ++bits) {
    all.push_back({static_cast<u16>(bits)});
    const auto tie = static_cast<f32>((Format::value(bits) + Format::value(bits + 1)) / 2);
    inputs.insert(inputs.end(), {value_of(all.back()), tie, std::nextafter(tie, 0.0F),
                                 std::nextafter(tie, 2 * tie)});
  }
  const auto check = [&]<int N>() {
    std::vector<f32> loaded(all.size());
    std::vector<S> stored(inputs.size());
    for (size_t i = 0; i < all.size(); i += N) write_lanes(&loaded[i], load<N>(&all[i]));
    for (size_t i = 0; i < inputs.size(); i += N) store(&stored[i], read_lanes<N>(&inputs[i]));
    for (size_t i = 0; i < all.size(); ++i)
      ASSERT_TRUE(identical(loaded[i], value_of(all[i]))) << i;
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_TRUE(identical(Format::value(stored[i].bits), Format::nearest(inputs[i])))
          << inputs[i];
    }
  };
  check.template operator()<1>();
  check.template operator()<kLanes<f32>>();
}

TEST(Memory, EveryBf16) { check_every_half_precision_value<bf16>(); }
TEST(Memory, EveryF16) { check_every_half_precision_value<f16>(); }

}  // namespace
}  // namespace nock::kernel
