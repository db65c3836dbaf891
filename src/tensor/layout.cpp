#include "tensor/layout.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/dtype.h"

namespace nock {

bool is_empty(const Layout& layout) { return std::ranges::count(layout.sizes(), 0) > 0; }

std::int64_t span_bytes(const Layout& layout) {
  if (is_empty(layout)) return 0;
  std::int64_t last = 0;
  for (int axis = 0; axis < layout.rank; ++axis) {
    last += (layout.size[axis] - 1) * layout.stride[axis];
  }
  return (last + 1) * layout.dtype.bytes();
}

bool same_shape(const Layout& a, const Layout& b) {
  return a.dtype == b.dtype && std::ranges::equal(a.sizes(), b.sizes());
}

bool same_addressing(const Layout& a, const Layout& b) {
  if (!same_shape(a, b)) return false;
  for (int axis = 0; axis < a.rank; ++axis) {
    if (a.size[axis] > 1 && a.stride[axis] != b.stride[axis]) return is_empty(a);
  }
  return true;
}

std::ostream& operator<<(std::ostream& out, const Layout& layout) {
  return out << layout.dtype << '[' << join(layout.sizes(), ", ") << "]{"
             << join(layout.strides(), ", ") << '}';
}

}  // namespace nock
