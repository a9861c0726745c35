// The driver API's contexts, and the stack of them that each thread has. The runtime API uses the
// primary one unless another is current. All contexts have the one device's memory and streams.
//
// It has a lock of its own, since a host function may ask for its context.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

namespace lanewise::cuda {

class Contexts {
 public:
  using Handle = void*;

  static Contexts& instance();

  void initialize() { initialized_ = true; }
  bool is_initialized() const { return initialized_; }

  // These concern the calling thread. The current context is null if there is none.
  static Handle current();
  void push(Handle context);
  Handle pop();
  void replace(Handle context);
  void bind_primary_if_none();

  Handle create(unsigned flags);
  void attach(Handle context);
  bool destroy(Handle context);  // false if it is still attached
  bool any_created() const;

  Handle primary() const { return primary_; }
  void retain_primary();
  bool release_primary();  // true if that was the last reference
  bool is_alive(Handle context) const;

  // Each of these throws Failure for a context that does not exist.
  void require_alive(Handle context) const;
  unsigned flags(Handle context) const;
  void set_flags(Handle context, unsigned flags);

 private:
  Contexts();

  mutable std::mutex mutex_;
  std::atomic<bool> initialized_ = false;
  Handle primary_;
  unsigned primary_references_ = 0;
  bool runtime_holds_primary_ = false;
  std::map<Handle, unsigned> attachments_;
  std::map<Handle, unsigned> flags_;  // of every context that has not been destroyed
};

}  // namespace lanewise::cuda
