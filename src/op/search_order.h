#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nock/operator.h"

namespace nock::op {

/// Operator libraries, most preferred first.
using SearchOrder = std::vector<const OperatorLibrary*>;

/// The operator from the first library that has it. The error lists what was searched.
std::unique_ptr<Operator> find_operator(const SearchOrder& libraries, const std::string& name);

}  // namespace nock::op
