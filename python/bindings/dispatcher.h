#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <vector>

#include "variant_cache.h"

namespace nock::python {

/// Takes a call from its arguments to its result: guard, plan, run, and again after each branch on
/// the data. A call that hits the plan cache runs no Python. Every method needs the GIL, which is
/// released during all but brief runs.
class Dispatcher {
 public:
  /// `compiler` is the `nock._compiler.Compiler` that traces `function` when no variant fits.
  Dispatcher(nanobind::object function, nanobind::object compiler);
  ~Dispatcher();

  nanobind::object call(const PythonCall& call);

  /// Goes the way that a call would, but runs only what decides a branch, and that on copies of
  /// what it writes to. Returns false if it needs a compile and may not make one.
  bool rehearse(const PythonCall& call, bool may_compile);

  nanobind::handle compiler() const { return compiler_; }
  /// What the compiler returned for each variant that is still kept.
  nanobind::list variants() const;
  int traverse(visitproc visit, void* arg) const;

  /// Whether a call that needs a compile fails instead.
  bool is_frozen = false;

 private:
  struct Frame;
  class Lease;

  bool find(Frame& frame, const PythonCall& call, std::int64_t settings,
            std::string* why = nullptr);
  bool find_as_marked(Frame& frame, const PythonCall& call, std::int64_t settings,
                      std::string* why);
  void compile(Frame& frame, const PythonCall& call, bool is_forbidden);
  std::shared_ptr<Variant> trace(Frame& frame, const PythonCall& call, const std::string& why);
  std::shared_ptr<Variant> trace_or_fix_numbers(Frame& frame, const PythonCall& call,
                                                const std::string& why);
  static void keep_input_objects(Frame& frame);
  static void run(Frame& frame);
  nanobind::object finish(Frame& frame);

  nanobind::object function_;
  nanobind::object compiler_;
  nanobind::object expand_;
  VariantCache variants_;
  ChangingNumbers numbers_;
  std::vector<std::unique_ptr<Frame>> idle_frames_;
};

}  // namespace nock::python
