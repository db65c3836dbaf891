#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "graph/exec/program.h"

namespace nock::python {

/// A program as Python holds it.
struct ProgramHandle {
  std::shared_ptr<const graph::Program> program;
};

/// Defines `Expr`, `Graph` and `Program`, which the tracer builds with.
void bind_graph(nanobind::module_& module);

}  // namespace nock::python
