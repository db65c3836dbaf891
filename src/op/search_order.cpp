#include "op/search_order.h"

#include "base/error.h"

namespace nock::op {

std::unique_ptr<Operator> find_operator(const SearchOrder& libraries, const std::string& name) {
  for (const OperatorLibrary* library : libraries) {
    if (auto found = library->find(name)) return found;
  }
  fail(ErrorKind::kValue, "no library has the operator ", name, "; searched: [",
       join(libraries, ", ", &OperatorLibrary::name), "]");
}

}  // namespace nock::op
