#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <string>
#include <vector>

#include "arguments.h"
#include "graph/exec/plan.h"
#include "result_recipe.h"
#include "state_guard.h"

namespace nock::python {

/// One trace of a callable: its program, and all that must hold for the program to stand for it.
/// Every method needs the GIL.
class Variant : public std::enable_shared_from_this<Variant> {
 public:
  /// `traced` is the `nock._compiler.Traced` that was made for `arguments`, after the branch of
  /// `parent` if there is one.
  Variant(nanobind::object traced, const Arguments& arguments, const Variant* parent);

  std::int64_t number() const { return number_; }
  /// The number of the variant before this one, or -1.
  std::int64_t parent() const { return parent_; }
  bool ends_at_branch() const { return ends_at_branch_; }

  bool has_structure(const std::vector<std::int64_t>& structure) const {
    return structure == structure_;
  }

  /// Checks the Python state and the weights, and appends the weights' memory to the arguments'.
  /// If something has changed, says what in `why`, if it is given.
  bool bind_state(Arguments& arguments, std::string* why = nullptr);

  /// The weights that the last `bind_state` found. They are borrowed until Python runs again.
  std::span<PyObject* const> weights() const { return guard_->tensors(); }

  const std::shared_ptr<const graph::Program>& program() const { return program_; }
  const ResultRecipe& recipe() const { return recipe_; }
  /// Whether a call needs its inputs as Python objects after the run.
  bool needs_input_objects() const { return needs_input_objects_; }
  bool writes_state() const { return guard_->has_writes(); }

  /// Repeats the trace's writes to Python state, and returns the call's result.
  /// `made` is what the recipe made.
  nanobind::object finish(std::span<const nanobind::object> made);

  nanobind::handle traced() const { return traced_; }
  int traverse(visitproc visit, void* arg) const;

  std::uint64_t last_used = 0;

 private:
  nanobind::object traced_;
  std::int64_t number_;
  std::int64_t parent_;
  bool ends_at_branch_;
  std::vector<std::int64_t> structure_;
  /// Kept alive, so that no other object takes an address that `structure_` holds.
  std::vector<nanobind::object> objects_;
  std::shared_ptr<const graph::Program> program_;
  StateGuard* guard_;  ///< Owned by `traced_`.
  std::vector<std::int64_t> weight_words_;
  ResultRecipe recipe_;
  std::size_t result_step_;
  bool needs_input_objects_;
};

}  // namespace nock::python
