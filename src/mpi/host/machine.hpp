// A cluster as the predictor sees it, and its TOML form, which docs/mpi-machines.md describes.
// Members are in the file's units.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "mpi/format/trace.hpp"

namespace lanewise::mpi {

struct Core {
  std::string model;  // LLVM's name, which selects the pipeline model
  double clock_ghz = 0;
  double instructions_per_cycle = 0;
  double loads_per_cycle = 0;
  double stores_per_cycle = 0;
  double divide_cycles = 0;  // between independent ones
  double square_root_cycles = 0;
  double add_latency = 0;
  double multiply_latency = 0;
  double divide_latency = 0;
  double forward_latency = 0;  // from a store to a load
  double misprediction_cycles = 0;
  double full_node_slowdown = 0;
  std::map<std::string, double> library_ns;
};

// The hierarchy as curves over the working set of one rank.
struct Memory {
  std::vector<double> working_set_kib;
  std::vector<double> alone_gb_per_s;
  std::vector<double> full_node_gb_per_s;  // of each rank, when every core has one
  std::vector<double> random_access_ns;
  double page_fault_us = 0;  // for 4 KiB
};

// LogGP's L, o, g and 1/G, with a G for each protocol.
struct Link {
  std::string description;
  double latency_us = 0;
  double overhead_us = 0;
  double gap_us = 0;
  double eager_gb_per_s = 0;
  double eager_limit_bytes = 0;
  double handshake_us = 0;
  double rendezvous_gb_per_s = 0;
  double node_gb_per_s = 0;  // shared by all ranks of a node
};

// Measured times of a collective among the ranks of one node.
struct CollectiveTable {
  CollectiveKind kind = CollectiveKind::barrier;
  double ranks = 0;
  std::vector<double> bytes;
  std::vector<double> time_us;
};

struct Machine {
  std::string name;
  std::uint32_t cores_per_node = 1;
  Core core;
  Memory memory;
  Link within_node;
  Link between_nodes;
  std::vector<CollectiveTable> collectives;
};

// A file, or the name of a machine that ships with Lanewise.
Machine load_machine(const std::string& file_or_name);
Machine parse_machine(const std::string& text, const std::string& file);
std::string to_toml(const Machine& machine);

std::optional<CollectiveKind> tabled_collective(std::string_view name);

// The value at `x` of a curve through points: straight over log x, and level beyond the ends.
double interpolate(const std::vector<double>& xs, const std::vector<double>& ys, double x);

// The seconds a byte takes to stream, for one of `ranks` on a node.
double seconds_per_byte(const Machine& machine, double working_set_bytes, std::uint32_t ranks);

}  // namespace lanewise::mpi
