// Where ranks lie, and LogGP's parameters between any two of them, in seconds and bytes.
#pragma once

#include <algorithm>

#include "mpi/host/machine.hpp"

namespace lanewise::mpi {

// Ranks fill one node after another.
struct Placement {
  std::uint32_t ranks = 1;
  std::uint32_t ranks_per_node = 1;

  std::uint32_t node_of(std::uint32_t rank) const { return rank / ranks_per_node; }
  std::uint32_t nodes() const { return node_of(ranks - 1) + 1; }
  std::uint32_t neighbours(std::uint32_t rank) const {  // on its node, itself included
    return std::min(ranks_per_node, ranks - node_of(rank) * ranks_per_node);
  }
};

struct LogGP {
  explicit LogGP(const Link& link)
      : latency(link.latency_us * 1e-6),
        overhead(link.overhead_us * 1e-6),
        gap(link.gap_us * 1e-6),
        handshake(link.handshake_us * 1e-6),
        eager_per_byte(1e-9 / link.eager_gb_per_s),
        rendezvous_per_byte(1e-9 / link.rendezvous_gb_per_s),
        node_per_byte(1e-9 / link.node_gb_per_s),
        eager_limit(static_cast<std::uint64_t>(link.eager_limit_bytes)) {}

  // (k - 1) G
  double streaming(std::uint64_t bytes) const {
    return static_cast<double>(std::max<std::uint64_t>(bytes, 1) - 1) *
           (bytes > eager_limit ? rendezvous_per_byte : eager_per_byte);
  }

  // When a rendezvous's data can start to flow. A receiver that is already there costs the sender
  // the handshake; one that comes after the request has arrived saves it the first trip.
  double rendezvous_start(double sent, double posted) const {
    return std::max(sent + overhead, posted - latency) + handshake;
  }

  double latency, overhead, gap, handshake;
  double eager_per_byte, rendezvous_per_byte, node_per_byte;
  std::uint64_t eager_limit;
};

}  // namespace lanewise::mpi
