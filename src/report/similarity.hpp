// Views of what `lanewise similar` found: text, JSON, CSV and SVG.
#pragma once

#include <string>
#include <vector>

#include "report/terminal.hpp"
#include "similarity/comparison.hpp"
#include "support/json.hpp"

namespace lanewise::report {

// Lists are cut to `rows` entries, and say how many more there are.
std::string comparison_text(const similarity::Comparison& comparison, std::size_t rows,
                            const Terminal& terminal);
std::string search_text(const similarity::Search& search, const Terminal& terminal);

Json comparison_document(const similarity::Comparison& comparison);
Json search_document(const similarity::Search& search);

// A row for each kernel: what it is, its cluster, and its distance to every kernel.
std::string comparison_csv(const similarity::Comparison& comparison);

// Both put the kernels in the dendrogram's order.
std::string dendrogram_svg(const similarity::Comparison& comparison);
std::string heat_map_svg(const similarity::Comparison& comparison);

// Short names for kernels, with the file and the code added as far as those differ among them.
std::vector<std::string> kernel_labels(const std::vector<similarity::Kernel>& kernels,
                                       std::size_t name_width);

// For each kernel, the position of its cluster.
std::vector<std::size_t> cluster_of_each(const similarity::Comparison& comparison);

}  // namespace lanewise::report
