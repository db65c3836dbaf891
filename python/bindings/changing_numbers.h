#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <set>
#include <span>

namespace nock::python {

/// A set of a call's first 64 integers and floats, by position.
using NumberMask = std::uint64_t;

/// Finds the number arguments that keep causing compiles.
class ChangingNumbers {
 public:
  /// Those to pass as symbols.
  NumberMask symbolic() const { return changing_ & ~fixed_; }

  /// What `symbolic` gave before, and variants may have been compiled for.
  const std::set<NumberMask>& earlier() const { return earlier_; }

  /// Takes the bits of the numbers in a call that needs a compile.
  void observe(std::span<const std::int64_t> numbers) {
    const NumberMask before = symbolic();
    for (std::size_t at = 0; at < std::min(numbers.size(), seen_.size()); ++at) {
      if (seen_[at].size() < kValuesToChange) seen_[at].insert(numbers[at]);
      if (seen_[at].size() == kValuesToChange) changing_ |= NumberMask{1} << at;
    }
    if (symbolic() != before) earlier_.insert(before);
  }

  /// The model can be traced only with the values of these.
  void fix(NumberMask numbers) {
    fixed_ |= numbers;
    std::erase_if(earlier_, [&](NumberMask mask) { return (mask & numbers) != 0; });
  }

 private:
  /// A number with two values is most often a choice between two paths.
  static constexpr std::size_t kValuesToChange = 3;

  std::array<std::set<std::int64_t>, 64> seen_;
  std::set<NumberMask> earlier_;
  NumberMask changing_ = 0;
  NumberMask fixed_ = 0;
};

}  // namespace nock::python
