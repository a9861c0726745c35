// Ties each read of memory to the writes that it may see: those to the same bytes of the same
// object, of a compatible type, that can run before it.
#pragma once

#include <map>

#include "mpi/compiler/dependences.hpp"

namespace lanewise::mpi::compiler {

// What C's and C++'s aliasing rules say of an access.
enum class Content : std::uint8_t { any, real, other };

struct Access {
  std::vector<Target> targets;
  std::int64_t bytes = 0;  // 0: up to the object's end
  Content content = Content::any;
};

class MemoryDependences {
 public:
  MemoryDependences(Dependences& graph, const PointsTo& points_to)
      : graph_(graph), points_to_(points_to) {}

  void read(Node reader, const Access& access, std::uint32_t last);
  void write(Node writer, const Access& access, std::uint32_t first);

  // Whether the access walks over a large object.
  bool touches_array(const Access& access) const;

  // Adds the edges, once all reads and writes are known.
  void connect();

 private:
  struct Span {
    std::int64_t begin;
    std::int64_t end;
    Content content;

    auto operator<=>(const Span&) const = default;
  };
  struct Use {
    std::uint32_t time;
    Node node;

    auto operator<=>(const Use&) const = default;
  };
  using Uses = std::map<std::uint32_t, std::map<Span, std::vector<Use>>>;

  void add(Uses& uses, Use use, const Access& access) const;
  void chain(std::vector<Use>& readers, std::vector<Use> writers);

  Dependences& graph_;
  const PointsTo& points_to_;
  Uses reads_;
  Uses writes_;
};

Node add_node(Dependences& graph, const llvm::Value* value = nullptr);

}  // namespace lanewise::mpi::compiler
