#include "op/own_library.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "tensor/layout.h"

namespace nock::op {
namespace {

using Arguments = std::span<const Argument>;

std::int64_t element_count(const Layout& layout) {
  return std::reduce(layout.sizes().begin(), layout.sizes().end(), std::int64_t{1},
                     std::multiplies<>());
}

Layout contiguous(Layout layout) {
  std::int64_t stride = 1;
  for (int axis = layout.rank - 1; axis >= 0; stride *= layout.size[axis--]) {
    layout.stride[axis] = stride;
  }
  return layout;
}

const Tensor& contiguous_input(Arguments arguments) {
  const Tensor& x = *std::get<const Tensor*>(arguments[0].value);
  if (!same_addressing(x.layout, contiguous(x.layout))) {
    fail(ErrorKind::kValue, "the operator needs a contiguous tensor, not ", x.layout);
  }
  return x;
}

template <class T>
T* add_result(Host& host, const Layout& layout, std::vector<Tensor>& results) {
  Tensor& result = results.emplace_back(Tensor{{}, layout});
  result.memory = host.allocate(span_bytes(layout));
  return reinterpret_cast<T*>(result.memory.data);
}

void nonzero(Host& host, Arguments arguments, std::vector<Tensor>& results) {
  const Tensor& x = contiguous_input(arguments);
  if (x.layout.dtype != kBool) fail(ErrorKind::kValue, "nonzero does not take ", x.layout);
  const std::int64_t size = element_count(x.layout);
  std::vector<std::int64_t> found;
  found.reserve(std::min<std::int64_t>(size, 512));
  std::int64_t at = 0;
  // Most masks are mostly false, so eight elements are tested at a time.
  for (std::uint64_t word = 0; at + 8 <= size; at += 8) {
    std::memcpy(&word, x.memory.data + at, 8);
    while (word != 0) {
      const int byte = std::countr_zero(word) / 8;
      found.push_back(at + byte);
      word &= ~(std::uint64_t{0xff} << 8 * byte);
    }
  }
  for (; at < size; ++at) {
    if (x.memory.data[at] != std::byte{0}) found.push_back(at);
  }

  const std::int64_t count = std::ssize(found);
  auto* columns =
      add_result<std::int64_t>(host, {kI64, 2, {count, x.layout.rank}, {1, count}}, results);
  for (int axis = x.layout.rank - 1; axis >= 0; --axis) {
    for (std::int64_t* index = columns + axis * count; std::int64_t& rest : found) {
      *index++ = axis == 0 ? rest : rest % x.layout.size[axis];
      if (axis > 0) rest /= x.layout.size[axis];
    }
  }
}

/// NaN is the largest value. The choice of algorithm is torch's, so that ties come out alike.
template <class T>
void top_k_of(Host& host, Arguments arguments, std::vector<Tensor>& results) {
  const Tensor& x = contiguous_input(arguments);
  const auto k = std::get<std::int64_t>(arguments[1].value);
  const bool largest = std::get<bool>(arguments[2].value);
  Layout layout = x.layout;
  const std::int64_t length = layout.rank > 0 ? std::exchange(layout.size[layout.rank - 1], k) : -1;
  if (k < 0 || k > length) fail(ErrorKind::kValue, "cannot take the top ", k, " of ", x.layout);
  layout = contiguous(layout);
  T* values = add_result<T>(host, layout, results);
  layout.dtype = kI64;
  auto* positions = add_result<std::int64_t>(host, layout, results);

  using Entry = std::pair<T, std::int64_t>;
  const auto comes_first = [&](const Entry& a, const Entry& b) {
    const T high = largest ? a.first : b.first;
    const T low = largest ? b.first : a.first;
    return high > low || (std::isnan(high) && !std::isnan(low));
  };
  std::vector<Entry> row(length);
  const T* source = reinterpret_cast<const T*>(x.memory.data);
  for (const T* end = values + element_count(layout); values < end;) {
    for (std::int64_t at = 0; at < length; ++at) row[at] = {*source++, at};
    if (k * 64 <= length) {
      std::partial_sort(row.begin(), row.begin() + k, row.end(), comes_first);
    } else {
      std::nth_element(row.begin(), row.begin() + k - 1, row.end(), comes_first);
      std::sort(row.begin(), row.begin() + k - 1, comes_first);
    }
    for (const Entry& entry : std::span(row).first(k)) std::tie(*values++, *positions++) = entry;
  }
}

void top_k(Host& host, Arguments arguments, std::vector<Tensor>& results) {
  const Layout& layout = contiguous_input(arguments).layout;
  if (layout.dtype == kF32) return top_k_of<float>(host, arguments, results);
  if (layout.dtype == kF64) return top_k_of<double>(host, arguments, results);
  if (layout.dtype == kI64) return top_k_of<std::int64_t>(host, arguments, results);
  fail(ErrorKind::kValue, "top_k does not take ", layout);
}

class OwnOperator final : public Operator {
 public:
  using Function = void (*)(Host&, Arguments, std::vector<Tensor>&);

  OwnOperator(Host& host, Function function, std::size_t arity)
      : host_(host), function_(function), arity_(arity) {}

  void call(Arguments arguments, std::vector<Tensor>& results) const override {
    if (arguments.size() != arity_) fail(ErrorKind::kValue, "needs ", arity_, " arguments");
    function_(host_, arguments, results);
  }

 private:
  Host& host_;
  Function function_;
  std::size_t arity_;
};

}  // namespace

std::unique_ptr<Operator> OwnLibrary::find(const std::string& name) const {
  if (name == "nock.nonzero.default") return std::make_unique<OwnOperator>(host_, nonzero, 1);
  if (name == "nock.top_k.default") return std::make_unique<OwnOperator>(host_, top_k, 3);
  return nullptr;
}

}  // namespace nock::op
