#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <span>
#include <vector>

#include "graph/exec/executor.h"

namespace nock::python {

/// How to build a call's Python result, and the values that it writes to Python state, from a run's
/// tensors. Each step makes one object from earlier ones, so what was shared stays shared.
class ResultRecipe {
 public:
  /// `steps` holds `(kind, payload, positions of earlier steps)`, as `nock._trace.results` makes.
  explicit ResultRecipe(nanobind::handle steps);

  /// Appends the object of each step to `made`. `inputs` are the tensors of the graph's inputs.
  void make(const graph::Executor& executor, std::span<const nanobind::object> inputs,
            std::vector<nanobind::object>& made) const;

  /// Whether `make` looks at `inputs`.
  bool returns_inputs() const;

  int traverse(visitproc visit, void* arg) const;

 private:
  enum class Kind : std::uint8_t { kOutput, kInput, kConstant, kTuple, kList, kDict, kCall };

  struct Step {
    Kind kind;
    std::size_t position;  ///< Of an output or an input.
    nanobind::object payload;
    std::vector<std::size_t> parts;
  };

  static nanobind::object combine(const Step& step, std::span<const nanobind::object> made);

  std::vector<Step> steps_;
};

}  // namespace nock::python
