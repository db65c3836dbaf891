#pragma once

#include <nanobind/nanobind.h>

namespace nock::python {

/// Defines `Compiled`, the object that `nock.compile` returns, and `describe_tensor`.
void bind_compiled(nanobind::module_& module);

}  // namespace nock::python
