// A callable that is passed down without being copied. It must not outlive what it refers to.
#pragma once

#include <utility>

namespace lanewise {

template <typename Signature>
class FunctionRef;

template <typename Result, typename... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <typename Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), invoke_([](const void* erased, Parameters... arguments) -> Result {
          return (*static_cast<const Callable*>(erased))(std::forward<Parameters>(arguments)...);
        }) {}

  Result operator()(Parameters... arguments) const {
    return invoke_(callable_, std::forward<Parameters>(arguments)...);
  }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Parameters...);
};

}  // namespace lanewise
