#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "variant.h"

namespace nock::python {

/// Takes a call from its arguments to its result: guard, plan, run, and again after each branch on
/// the data. A call that hits the plan cache
/// runs no Python. Every method needs the GIL, which `call` releases during all but brief runs.
class Dispatcher {
 public:
  /// `compiler` is the `nock._compiler.Compiler` that traces `function` when no variant fits.
  Dispatcher(nanobind::object function, nanobind::object compiler);
  ~Dispatcher();

  nanobind::object call(const PythonCall& call);

  nanobind::handle compiler() const { return compiler_; }
  /// What the compiler returned for each variant that is still kept.
  nanobind::list variants() const;
  int traverse(visitproc visit, void* arg) const;

 private:
  struct CallPlan {
    std::unique_ptr<const graph::Plan> plan;
    Variant* variant;  ///< Valid while the plan is in the cache.
  };
  struct Frame;
  class Lease;

  void read_inputs(Frame& frame, const PythonCall& call, std::int64_t settings);
  const CallPlan* find_cached(Frame& frame);
  const CallPlan* find_variant(Frame& frame, std::string* why);
  const CallPlan* compile(Frame& frame, const PythonCall& call);
  void make_room_for(const Variant& added);
  static void run(Frame& frame, const graph::Plan& plan);
  nanobind::object finish(Frame& frame);

  nanobind::object function_;
  nanobind::object compiler_;
  nanobind::object expand_;
  std::vector<std::shared_ptr<Variant>> variants_;
  op::PlanCache<CallPlan> plans_;
  std::vector<std::unique_ptr<Frame>> idle_frames_;
  std::uint64_t clock_ = 0;
};

}  // namespace nock::python
