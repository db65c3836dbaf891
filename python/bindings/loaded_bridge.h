#pragma once

#include <nanobind/nanobind.h>

#include "_bridge/bridge.h"

namespace nock::python {

/// The bridge that `load_bridge` loaded. It stays loaded until the process ends.
Bridge& bridge();

/// Sets the Python error for the exception that is being handled.
void raise_current_exception() noexcept;

/// Defines `load_bridge`, and translates Nock's errors.
void bind_bridge(nanobind::module_& module);

}  // namespace nock::python
