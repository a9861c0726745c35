#include "cuda/device/contexts.hpp"

#include <memory>
#include <utility>

#include "cuda/device/handles.hpp"

namespace lanewise::cuda {
namespace {

// The driver API calls this code CUDA_ERROR_INVALID_CONTEXT.
constexpr cudaError_t kInvalidContext = cudaErrorDeviceUninitialized;

// Linked by hand, because a thread's destructors run before the static ones, which may call CUDA.
struct Entry {
  Contexts::Handle context;
  Entry* below;
};
thread_local Entry top{};

}  // namespace

Contexts& Contexts::instance() {
  static auto* const contexts = new Contexts;
  return *contexts;
}

Contexts::Contexts() : primary_(new_handle()) { flags_[primary_] = 0; }

Contexts::Handle Contexts::current() { return top.context; }

void Contexts::push(Handle context) {
  flags(context);
  top = {context, top.context != nullptr ? new Entry(top) : nullptr};
}

Contexts::Handle Contexts::pop() {
  require(top.context != nullptr, kInvalidContext);
  const std::unique_ptr<Entry> below(top.below);
  return std::exchange(top, below ? *below : Entry{}).context;
}

void Contexts::replace(Handle context) {
  if (context != nullptr) {
    flags(context);
    top.context = context;
  } else if (top.context != nullptr) {
    pop();
  }
}

void Contexts::bind_primary_if_none() {
  if (top.context == nullptr) top.context = primary_;
  if (top.context != primary_) return;
  const std::scoped_lock lock(mutex_);
  initialize();
  if (!std::exchange(runtime_holds_primary_, true)) ++primary_references_;
}

Contexts::Handle Contexts::create(unsigned flags) {
  const std::scoped_lock lock(mutex_);
  return flags_.emplace(new_handle(), flags).first->first;
}

void Contexts::attach(Handle context) {
  const std::scoped_lock lock(mutex_);
  ++(context == primary_ ? primary_references_ : attachments_[context]);
}

bool Contexts::destroy(Handle context) {
  const std::scoped_lock lock(mutex_);
  require(context != primary_ && flags_.contains(context), kInvalidContext);
  if (attachments_[context]-- != 0) return false;
  attachments_.erase(context);
  flags_.erase(context);
  if (top.context == context) pop();
  return true;
}

bool Contexts::any_created() const {
  const std::scoped_lock lock(mutex_);
  return flags_.size() > 1;
}

void Contexts::retain_primary() {
  const std::scoped_lock lock(mutex_);
  ++primary_references_;
}

bool Contexts::release_primary() {
  const std::scoped_lock lock(mutex_);
  require(primary_references_ != 0, kInvalidContext);
  if (--primary_references_ == 0) runtime_holds_primary_ = false;
  return primary_references_ == 0;
}

bool Contexts::is_alive(Handle context) const {
  const std::scoped_lock lock(mutex_);
  return context == primary_ ? primary_references_ != 0 : flags_.contains(context);
}

void Contexts::require_alive(Handle context) const {
  require(context != nullptr, kInvalidContext);
  require(is_alive(context), cudaErrorContextIsDestroyed);
}

unsigned Contexts::flags(Handle context) const {
  const std::scoped_lock lock(mutex_);
  require(flags_.contains(context), kInvalidContext);
  return flags_.at(context);
}

void Contexts::set_flags(Handle context, unsigned flags) {
  const std::scoped_lock lock(mutex_);
  require(flags_.contains(context), kInvalidContext);
  flags_[context] = flags;
}

}  // namespace lanewise::cuda
