// Every kind of node can be added, changed in its graph, and changed in an executable graph. These
// do the three for work that `make(device)` gives.
#pragma once

#include <cstddef>
#include <variant>

#include "cuda/device/graphs.hpp"
#include "cuda/runtime/entry.hpp"

namespace lanewise::cuda {

using MakeWork = FunctionRef<Work(VirtualDevice&)>;

cudaError_t add_node(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                     std::size_t count, MakeWork make, const cudaGraphEdgeData* edges = nullptr,
                     EntryName name = {});
cudaError_t set_node(cudaGraphNode_t node, MakeWork make, EntryName name = {});
cudaError_t set_node(cudaGraphExec_t executable, cudaGraphNode_t node, MakeWork make,
                     EntryName name = {});

Work node_work(VirtualDevice& device, const cudaKernelNodeParams& given);
Work node_work(VirtualDevice& device,
               cudaGraphNodeParams& given);  // fills in an allocation's address

// Throws unless the node is of that kind.
template <typename Kind>
Kind& work_of(cudaGraphNode_t node) {
  return pointee(std::get_if<Kind>(&Graphs::instance().node(node).work));
}

}  // namespace lanewise::cuda
