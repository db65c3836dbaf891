#include "dispatcher.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "handoff.h"
#include "loaded_bridge.h"
#include "shadow_inputs.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

/// Holds a `threading.RLock`, whose wait releases the GIL and heeds Ctrl-C.
class PythonLock {
 public:
  explicit PythonLock(const nb::object& lock) : release_(lock.attr("release")) {
    lock.attr("acquire")();
  }
  PythonLock(const PythonLock&) = delete;
  PythonLock& operator=(const PythonLock&) = delete;
  ~PythonLock() { Py_XDECREF(PyObject_CallNoArgs(release_.ptr())); }

 private:
  nb::object release_;
};

}  // namespace

/// What one call in flight needs for itself.
struct Dispatcher::Frame {
  explicit Frame(VariantCache& cache) : plans(cache.new_reader()), executor(bridge()) {}

  /// The same for all of a call, whatever other calls find out meanwhile.
  NumberMask symbolic = 0;
  Arguments arguments;
  Handoff handoff;
  /// The inputs' memory, while other threads, which may replace a weight, can run.
  RetainedStorages retained;
  VariantCache::Reader plans;
  VariantCache::Match match;
  graph::Executor executor;
  std::vector<nb::object> inputs;
  std::vector<nb::object> made;
};

/// Borrows an idle frame, and returns it holding nothing of the caller's.
class Dispatcher::Lease {
 public:
  explicit Lease(Dispatcher& owner) : idle_(owner.idle_frames_) {
    if (idle_.empty()) idle_.push_back(std::make_unique<Frame>(owner.variants_));
    frame_ = std::move(idle_.back());
    idle_.pop_back();
    frame_->symbolic = owner.numbers_.symbolic();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    frame_->executor.release_outputs();
    frame_->arguments.release();
    frame_->handoff.release();
    frame_->retained.release();
    frame_->inputs.clear();
    frame_->made.clear();
    frame_->match = {};
    idle_.push_back(std::move(frame_));
  }

  Frame& operator*() const { return *frame_; }

 private:
  std::vector<std::unique_ptr<Frame>>& idle_;
  std::unique_ptr<Frame> frame_;
};

Dispatcher::Dispatcher(nb::object function, nb::object compiler)
    : function_(std::move(function)),
      compiler_(std::move(compiler)),
      expand_(compiler_.attr("expand")) {}

Dispatcher::~Dispatcher() = default;

nb::object Dispatcher::call(const PythonCall& call) {
  const std::int64_t settings = bridge().settings();
  if (settings == Bridge::kTraced) {
    // Whoever is tracing, Nock included, must see the operators.
    PyObject* result =
        PyObject_Vectorcall(function_.ptr(), call.values, call.positional, call.keywords);
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }
  const Lease lease(*this);
  for (Frame& frame = *lease;;) {
    if (!find(frame, call, settings)) compile(frame, call, is_frozen);
    if (frame.match.variant->needs_input_objects()) keep_input_objects(frame);
    run(frame);
    if (!frame.match.variant->ends_at_branch()) return finish(frame);
    frame.handoff.take(frame.executor, frame.match.variant);
  }
}

bool Dispatcher::rehearse(const PythonCall& call, bool may_compile) {
  const std::int64_t settings = bridge().settings();
  if (settings == Bridge::kTraced) return true;
  ShadowInputs shadows;
  const Lease lease(*this);
  for (Frame& frame = *lease;;) {
    if (!find(frame, call, settings)) {
      if (!may_compile) return false;
      compile(frame, call, false);
    }
    if (!frame.match.variant->ends_at_branch()) return true;
    shadows.substitute(*frame.match.plan, frame.arguments.memory());
    run(frame);
    frame.handoff.take(frame.executor, frame.match.variant);
  }
}

bool Dispatcher::find(Frame& frame, const PythonCall& call, std::int64_t settings,
                      std::string* why) {
  const bool found = find_as_marked(frame, call, settings, why);
  if (frame.handoff.from() || numbers_.earlier().empty()) return found;
  if (found && !frame.match.variant->ends_at_branch()) return true;
  // A variant from before a number became a symbol still serves the values that it was made for,
  // and it has the branches that those calls took.
  const NumberMask present = frame.symbolic;
  for (const NumberMask earlier : std::set(numbers_.earlier())) {
    frame.symbolic = earlier;
    if (find_as_marked(frame, call, settings, nullptr)) return true;
  }
  frame.symbolic = present;
  return find_as_marked(frame, call, settings, why);
}

bool Dispatcher::find_as_marked(Frame& frame, const PythonCall& call, std::int64_t settings,
                                std::string* why) {
  frame.arguments.read(call, settings, frame.symbolic, expand_);
  if (const Handoff& handoff = frame.handoff; handoff.from()) {
    frame.arguments.add_branch(handoff.from()->number(), handoff.answer());
    for (std::size_t at = 0; at < handoff.blocks().size(); ++at) {
      frame.arguments.add_bytes(handoff.blocks()[at], handoff.byte_counts()[at]);
    }
  }
  frame.match = variants_.find(frame.plans, frame.arguments, why);
  return frame.match.plan != nullptr;
}

void Dispatcher::compile(Frame& frame, const PythonCall& call, bool is_forbidden) {
  const std::int64_t settings = bridge().settings();
  const bool is_start = !frame.handoff.from();
  std::string why;
  if (is_forbidden) {
    if (find(frame, call, settings, &why)) return;
    if (why.empty()) why = is_start ? "the arguments are new" : "a branch has gone a new way";
    fail(ErrorKind::kRuntime, "the model is frozen, but this call needs a compile: ", why);
  }
  const PythonLock lock(compiler_.attr("lock"));
  if (is_start) {
    numbers_.observe(frame.arguments.numbers());
    frame.symbolic = numbers_.symbolic();
  }
  // Other threads ran meanwhile, and may have compiled this or moved an argument's memory.
  if (find(frame, call, settings, &why)) return;
  if (variants_.add(trace_or_fix_numbers(frame, call, why))) {
    for (const auto& idle : idle_frames_) idle->plans = variants_.new_reader();
  }
  if (find(frame, call, settings, &why)) return;
  fail(ErrorKind::kRuntime, "the model or its arguments changed while it was compiled: ", why);
}

std::shared_ptr<Variant> Dispatcher::trace_or_fix_numbers(Frame& frame, const PythonCall& call,
                                                          const std::string& why) {
  try {
    return trace(frame, call, why);
  } catch (const nb::python_error& error) {
    if (frame.arguments.symbolic() == 0 || !error.matches(PyExc_Exception)) throw;
    if (frame.handoff.from()) {
      // Part of this call has run with the symbols, so only later calls can do without them.
      if (error.matches(nb::module_::import_("nock._errors").attr("TraceError"))) {
        numbers_.fix(frame.arguments.symbolic());
      }
      throw;
    }
  }
  // If this fails too, the call is at fault, and not its symbols.
  const NumberMask tried = frame.arguments.symbolic();
  frame.symbolic &= ~tried;
  frame.arguments.read(call, bridge().settings(), frame.symbolic, expand_);
  std::shared_ptr<Variant> variant = trace(frame, call, why);
  numbers_.fix(tried);
  return variant;
}

std::shared_ptr<Variant> Dispatcher::trace(Frame& frame, const PythonCall& call,
                                           const std::string& why) {
  nb::list positional;
  nb::dict keywords;
  PyObject* const* value = call.values;
  for (; value < call.values + call.positional; ++value) positional.append(nb::handle(*value));
  if (call.keywords != nullptr) {
    for (const nb::handle name : nb::handle(call.keywords)) keywords[name] = nb::handle(*value++);
  }
  const Variant* parent = frame.handoff.from().get();
  nb::object handoff = nb::none();
  if (parent != nullptr) {
    handoff = nb::make_tuple(parent->traced(), frame.handoff.answer(), frame.handoff.byte_counts());
  }
  return std::make_shared<Variant>(
      compiler_.attr("compile")(nb::tuple(positional), keywords, frame.arguments.tensors(),
                                frame.arguments.symbolic(), handoff, why),
      frame.arguments, parent);
}

void Dispatcher::keep_input_objects(Frame& frame) {
  frame.inputs = frame.arguments.tensors();
  frame.inputs.resize(frame.arguments.count());  // Numbers and what is handed over have no objects.
  for (PyObject* weight : frame.match.variant->weights())
    frame.inputs.push_back(nb::borrow(weight));
  for (const int input : frame.match.plan->program->written_inputs) {
    if (frame.inputs[input].is_valid()) bridge().mark_written(frame.inputs[input].ptr());
  }
}

void Dispatcher::run(Frame& frame) {
  const graph::Plan& plan = *frame.match.plan;
  if (plan.is_brief) return frame.executor.run(plan, frame.arguments.memory());
  frame.retained.keep(frame.arguments.memory());
  const nb::gil_scoped_release unlocked;
  frame.executor.run(plan, frame.arguments.memory());
}

nb::object Dispatcher::finish(Frame& frame) {
  Variant& variant = *frame.match.variant;
  variant.recipe().make(frame.executor, frame.inputs, frame.made);
  // A trace on another thread would take these writes for its own.
  std::optional<PythonLock> lock;
  if (variant.writes_state()) lock.emplace(compiler_.attr("lock"));
  return variant.finish(frame.made);
}

nb::list Dispatcher::variants() const {
  nb::list traced;
  for (const auto& variant : variants_.all()) traced.append(variant->traced());
  return traced;
}

int Dispatcher::traverse(visitproc visit, void* arg) const {
  for (const nb::object* object : {&function_, &compiler_, &expand_}) Py_VISIT(object->ptr());
  for (const auto& variant : variants_.all()) {
    if (const int stopped = variant->traverse(visit, arg); stopped != 0) return stopped;
  }
  return 0;
}

}  // namespace nock::python
