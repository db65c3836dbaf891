#pragma once

#include <algorithm>
#include <map>
#include <span>

#include "graph/exec/plan.h"
#include "loaded_bridge.h"

namespace nock::python {

/// Copies of the inputs that a rehearsal writes to, so that the caller's stay as they are.
class ShadowInputs {
 public:
  ShadowInputs() = default;
  ShadowInputs(const ShadowInputs&) = delete;
  ShadowInputs& operator=(const ShadowInputs&) = delete;
  ~ShadowInputs() {
    for (const auto& [original, copy] : copies_) bridge().release(copy.storage);
  }

  /// Puts a copy in place of each input that this plan, or an earlier one, writes to.
  void substitute(const graph::Plan& plan, std::span<Memory> inputs) {
    for (const int written : plan.program->written_inputs) {
      const std::byte* original = inputs[written].data;
      if (copies_.contains(original)) continue;
      const Memory copy = bridge().allocate(plan.input_bytes[written]);
      copies_.emplace(original, copy);
      std::copy_n(original, plan.input_bytes[written], copy.data);
    }
    for (Memory& input : inputs) {
      if (const auto copy = copies_.find(input.data); copy != copies_.end()) input = copy->second;
    }
  }

 private:
  std::map<const std::byte*, Memory> copies_;
};

}  // namespace nock::python
