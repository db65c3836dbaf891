#pragma once

#include "nock/operator.h"

namespace nock::op {

/// Nock's operators that are not loops over a known shape. Their inputs are contiguous.
///
///     nock.nonzero.default(bool x) -> i64[count, rank], stored by columns
///     nock.top_k.default(f32, f64 or i64 x, k, largest) -> values, i64 positions, along the last
///     axis
class OwnLibrary final : public OperatorLibrary {
 public:
  static constexpr std::string_view kPrefix = "nock.";

  /// Results come from `host`, which must outlive the operators.
  explicit OwnLibrary(Host& host) : host_(host) {}

  std::string name() const override { return "Nock"; }
  std::unique_ptr<Operator> find(const std::string& name) const override;

 private:
  Host& host_;
};

}  // namespace nock::op
