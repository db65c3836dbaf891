#include "dispatcher.h"

#include <nanobind/stl/string.h>

#include <algorithm>

#include "base/log.h"
#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

constexpr std::size_t kMaxVariants = 64;
constexpr std::size_t kMaxPlans = 1024;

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

/// Keeps the inputs' memory alive while other threads, which may replace a weight, can run.
class RetainedMemory {
 public:
  explicit RetainedMemory(std::span<const Memory> inputs) : inputs_(inputs) {
    for (const Memory& input : inputs_) bridge().retain(input.storage);
  }
  RetainedMemory(const RetainedMemory&) = delete;
  RetainedMemory& operator=(const RetainedMemory&) = delete;
  ~RetainedMemory() {
    for (const Memory& input : inputs_) bridge().release(input.storage);
  }

 private:
  std::span<const Memory> inputs_;
};

}  // namespace

/// What one call in flight needs for itself.
struct Dispatcher::Frame {
  explicit Frame(op::PlanCache<CallPlan>& cache) : plans(cache), executor(bridge()) {}

  Arguments arguments;
  op::PlanCache<CallPlan>::Reader plans;
  graph::Executor executor;
  std::shared_ptr<Variant> variant;
  std::vector<nb::object> inputs;
  std::vector<nb::object> made;
};

/// Borrows an idle frame, and returns it holding nothing of the caller's.
class Dispatcher::Lease {
 public:
  explicit Lease(Dispatcher& owner) : idle_(owner.idle_frames_) {
    if (idle_.empty()) idle_.push_back(std::make_unique<Frame>(owner.plans_));
    frame_ = std::move(idle_.back());
    idle_.pop_back();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    frame_->executor.release_outputs();
    frame_->arguments.release();
    frame_->inputs.clear();
    frame_->made.clear();
    frame_->variant.reset();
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
      expand_(compiler_.attr("expand")),
      plans_(kMaxPlans) {}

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
  Frame& frame = *lease;
  frame.arguments.read(call, settings, expand_);
  const CallPlan* plan = find_cached(frame);
  if (plan == nullptr) plan = find_variant(frame, nullptr);
  if (plan == nullptr) plan = compile(frame, call);
  frame.variant->last_used = ++clock_;
  return run(frame, *plan->plan);
}

const Dispatcher::CallPlan* Dispatcher::find_cached(Frame& frame) {
  const CallPlan* plan = frame.plans.find(frame.arguments.key());
  if (plan == nullptr) return nullptr;
  frame.variant = plan->variant->shared_from_this();
  return frame.variant->bind_state(frame.arguments) ? plan : nullptr;
}

const Dispatcher::CallPlan* Dispatcher::find_variant(Frame& frame, std::string* why) {
  const std::vector<std::int64_t> structure = frame.arguments.structure();
  const std::vector<Layout> layouts = frame.arguments.layouts();
  // A copy, since checking state can run Python, and so another call.
  std::vector<std::shared_ptr<Variant>> candidates = variants_;
  std::erase_if(candidates,
                [&](const auto& variant) { return !variant->has_structure(structure); });
  std::ranges::sort(candidates, std::greater<>(), &Variant::last_used);
  for (std::shared_ptr<Variant>& variant : candidates) {
    std::unique_ptr<const graph::Plan> plan = make_plan(variant->program(), layouts, why);
    frame.variant = std::move(variant);
    if (plan && frame.variant->bind_state(frame.arguments, why) &&
        std::ranges::count(variants_, frame.variant) > 0) {
      return frame.plans.insert(frame.arguments.key(),
                                std::make_shared<CallPlan>(std::move(plan), frame.variant.get()));
    }
    why = nullptr;  // The variant used last is the one that the user expected to serve.
  }
  return nullptr;
}

const Dispatcher::CallPlan* Dispatcher::compile(Frame& frame, const PythonCall& call) {
  const PythonLock lock(compiler_.attr("lock"));
  const auto search = [&](std::string& why) {
    // Other threads ran meanwhile, and may have compiled this or moved an argument's memory.
    frame.arguments.release();
    frame.arguments.read(call, bridge().settings(), expand_);
    return find_variant(frame, &why);
  };
  std::string why;
  if (const CallPlan* plan = search(why)) return plan;

  nb::list positional;
  nb::dict keywords;
  nb::list tensors;
  PyObject* const* value = call.values;
  for (; value < call.values + call.positional; ++value) positional.append(nb::handle(*value));
  if (call.keywords != nullptr) {
    for (const nb::handle name : nb::handle(call.keywords)) keywords[name] = nb::handle(*value++);
  }
  for (const nb::object& tensor : frame.arguments.tensors()) tensors.append(tensor);
  auto variant = std::make_shared<Variant>(
      compiler_.attr("compile")(nb::tuple(positional), keywords, tensors, why), frame.arguments);
  variant->last_used = ++clock_;
  if (variants_.size() >= kMaxVariants) evict_coldest();
  variants_.push_back(std::move(variant));

  if (const CallPlan* plan = search(why)) return plan;
  fail(ErrorKind::kRuntime,
       "the model or its arguments changed while it was being compiled: ", why);
}

void Dispatcher::evict_coldest() {
  log(LogLevel::kWarning, "a model needed more than ", kMaxVariants,
      " variants, so the least recently used one is dropped; explain() says why each was compiled");
  const auto coldest = std::ranges::min_element(variants_, {}, &Variant::last_used);
  const std::shared_ptr<Variant> dropped = std::move(*coldest);
  variants_.erase(coldest);
  plans_.clear();
  for (const auto& frame : idle_frames_) frame->plans = op::PlanCache<CallPlan>::Reader(plans_);
}

nb::object Dispatcher::run(Frame& frame, const graph::Plan& plan) {
  Variant& variant = *frame.variant;
  if (variant.needs_input_objects()) {
    frame.inputs = frame.arguments.tensors();
    for (PyObject* weight : variant.weights()) frame.inputs.push_back(nb::borrow(weight));
    for (const int input : plan.program->written_inputs) {
      bridge().mark_written(frame.inputs[input].ptr());
    }
  }
  const std::span<const Memory> inputs = frame.arguments.memory();
  std::optional<RetainedMemory> retained;
  if (plan.is_brief) {
    frame.executor.run(plan, inputs);
  } else {
    retained.emplace(inputs);
    const nb::gil_scoped_release unlocked;
    frame.executor.run(plan, inputs);
  }
  variant.recipe().make(frame.executor, frame.inputs, frame.made);
  // A trace on another thread would take these writes for its own.
  std::optional<PythonLock> lock;
  if (variant.writes_state()) lock.emplace(compiler_.attr("lock"));
  return variant.finish(frame.made);
}

nb::list Dispatcher::variants() const {
  nb::list traced;
  for (const auto& variant : variants_) traced.append(variant->traced());
  return traced;
}

int Dispatcher::traverse(visitproc visit, void* arg) const {
  for (const nb::object* object : {&function_, &compiler_, &expand_}) Py_VISIT(object->ptr());
  for (const auto& variant : variants_) {
    if (const int stopped = variant->traverse(visit, arg); stopped != 0) return stopped;
  }
  return 0;
}

}  // namespace nock::python
