// The entry points that differ from one of the runtime's in their names alone; see twins.def.
#include <cstddef>
#include <tuple>

#include "cuda/driver/entry.hpp"

using namespace lanewise::cuda;

namespace {

template <std::size_t kIndex, typename... Parameters>
std::tuple_element_t<kIndex, std::tuple<Parameters...>> parameter_of(CUresult (*)(Parameters...));

}  // namespace

// A definition with another number of parameters than cuda.h's does not compile.
#define PARAMETER(name, index) decltype(parameter_of<index>(name)) a##index
#define ARGUMENT(name, index) a##index
#define LIST_1(item, name) item(name, 0)
#define LIST_2(item, name) LIST_1(item, name), item(name, 1)
#define LIST_3(item, name) LIST_2(item, name), item(name, 2)
#define LIST_4(item, name) LIST_3(item, name), item(name, 3)
#define LIST_5(item, name) LIST_4(item, name), item(name, 4)
#define LIST_6(item, name) LIST_5(item, name), item(name, 5)
#define LIST_7(item, name) LIST_6(item, name), item(name, 6)
#define LIST_8(item, name) LIST_7(item, name), item(name, 7)

#define TWIN(needs, count, name, twin)                                                         \
  extern "C" CUresult name(LIST_##count(PARAMETER, name)) {                                    \
    return forward(Needs::needs, [&] { return call_as(twin, LIST_##count(ARGUMENT, name)); }); \
  }
#include "cuda/driver/twins.def"
