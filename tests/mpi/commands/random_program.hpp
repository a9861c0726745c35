// Writes C programs on which pruned counts are compared with exact ones.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>
#include <string>

namespace lanewise::mpi {

// Nests of loops with bounds of every kind, strides, guards, calls and early exits.
class RandomProgram {
 public:
  std::string write(int functions) {
    std::string text =
        "#include <mpi.h>\n#include <string.h>\ndouble a[4096], b[4096];\nint table[8], total;\n";
    std::string calls;
    for (; functions_ < functions; ++functions_) {
      text += fmt::format("__attribute__((noinline)) void f{}(int n, int v0) {{\n{}}}\n",
                          functions_, body(1));
      calls += fmt::format("f{}(n, rank); MPI_Barrier(MPI_COMM_WORLD);\n", functions_);
    }
    return text +
           "int main(int argc, char** argv) {\nint rank, n; MPI_Init(&argc, &argv);\n"
           "MPI_Comm_rank(MPI_COMM_WORLD, &rank); MPI_Comm_size(MPI_COMM_WORLD, &n); n += 3 * "
           "rank;\n"
           "for (int i = 0; i < 8; ++i) table[i] = i * n % 11;\n" +
           calls + "MPI_Finalize();\n}\n";
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  std::string bound(int depth) {
    const std::array<std::string, 6> bounds{"n",
                                            "2 * n + 5",
                                            fmt::format("v{} % 9", pick(depth)),
                                            fmt::format("table[v{} & 7]", pick(depth)),
                                            std::to_string(pick(20)),
                                            "total % 7"};
    return bounds.at(pick(6));
  }

  std::string statement(int depth) {
    const std::string v = fmt::format("v{}", depth - 1);
    switch (pick(depth > 3 ? 4 : 9)) {
      case 0: return fmt::format("a[{0}] += b[{0} + 1] * 0.5;\n", v);
      case 1: return fmt::format("b[{}] = a[v{}] / 3;\n", v, pick(depth));
      case 2:
        return depth > 1 && pick(2) == 0 ? fmt::format("if ({} > {}) break;\n", v, bound(depth))
                                         : fmt::format("total += {} & 1;\n", v);
      case 3: return fmt::format("memset(a, 0, 8 * ({}));\n", bound(depth));
      case 4:
        return fmt::format("if ({} < {}) {{\n{}}}\n", bound(depth), bound(depth),
                           statement(depth) + statement(depth));
      case 5:
        return functions_ > 0 && depth < 3
                   ? fmt::format("f{}(n % 4, {});\n", pick(std::min(functions_, 3)), bound(depth))
                   : "";
      default:
        return fmt::format("for (int v{0} = {1}; v{0} < {2}; v{0} += {3}) {{\n{4}}}\n", depth,
                           pick(2), bound(depth), 1 + pick(3) / 2, body(depth + 1));
    }
  }

  std::string body(int depth) { return statement(depth) + (pick(2) == 0 ? statement(depth) : ""); }

  // NOLINTNEXTLINE(bugprone-random-generator-seed): the same cases in every run
  std::mt19937 random_{2017};
  int functions_ = 0;
};

}  // namespace lanewise::mpi
