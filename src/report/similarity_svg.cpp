// The dendrogram and the heat map, as SVG that needs no other file.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/similarity.hpp"
#include "report/svg.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

using similarity::Comparison;

constexpr double kMargin = 16;
constexpr double kTitleHeight = 48;
constexpr double kRow = 14;
constexpr double kLetter = 6.7;  // the width of one, in the 11-pixel monospaced font
constexpr double kTreeWidth = 480;
constexpr std::size_t kLabelWidth = 48;
// A heat map of more kernels has no labels, and then one cell for several kernels.
constexpr std::size_t kMaxLabelled = 120;
constexpr std::size_t kMaxCells = 300;
constexpr double kUnlabelledSide = 900;

constexpr const char* kGrey = "#777";
// Okabe and Ito's colours, which stay apart for colour-blind readers.
constexpr std::array kClusterColours{"#0072b2", "#d55e00", "#009e73",
                                     "#cc79a7", "#e69f00", "#56b4e9"};

std::string picture(const Comparison& comparison, double width, double height,
                    const std::string& caption, const std::string& body) {
  const std::string title =
      fmt::format("{} by {} distance, in {}", counted(comparison.distances.size(), "kernel"),
                  name_of(comparison.measure), counted(comparison.clusters.size(), "cluster"));
  width = std::max(width, 2 * kMargin + kLetter * caption.size());
  return svg_picture(width, height, "font-family='monospace' font-size='11'",
                     svg_text(kMargin, 22, title, "font-size='14' font-weight='bold'") +
                         svg_text(kMargin, 38, caption, "opacity='0.667'") + body);
}

double width_of(const std::vector<std::string>& labels) {
  std::size_t widest = 0;
  for (const std::string& label : labels) widest = std::max(widest, display_width(label));
  return kLetter * widest;
}

// The end of the scale: 1, or a round number that no distance exceeds.
double scale_end(const Comparison& comparison, double greatest) {
  if (is_bounded(comparison.measure) || greatest <= 0) return 1;
  const double step = std::pow(10, std::floor(std::log10(greatest)));
  return std::ceil(greatest / step) * step;
}

std::string axis(double left, double width, double y, double end) {
  constexpr int kTicks = 4;
  std::string svg;
  for (int tick = 0; tick <= kTicks; ++tick) {
    svg += svg_text(left + width * tick / kTicks, y, fmt::format("{:g}", end * tick / kTicks),
                    R"(text-anchor="middle")");
  }
  return svg;
}

// From dark blue at 0 to nearly white at 1, after ColorBrewer's YlGnBu.
std::string shade(double fraction) {
  constexpr double kStops[][3] = {
      {8, 29, 88}, {34, 94, 168}, {65, 182, 196}, {199, 233, 180}, {255, 255, 229}};
  const double scaled = std::clamp(fraction, 0.0, 1.0) * (std::size(kStops) - 1);
  const auto stop = std::min<std::size_t>(scaled, std::size(kStops) - 2);
  std::string fill = "fill=\"#";
  for (int channel = 0; channel < 3; ++channel) {
    fill += fmt::format("{:02x}", std::lround(std::lerp(kStops[stop][channel],
                                                        kStops[stop + 1][channel], scaled - stop)));
  }
  return fill + '"';
}

std::string legend(double left, double top, double end) {
  constexpr int kSteps = 50;
  constexpr double kStep = 4;
  std::string svg;
  for (int step = 0; step < kSteps; ++step) {
    svg += svg_rectangle(left + step * kStep, top, kStep, 10, shade((step + 0.5) / kSteps));
  }
  return svg + axis(left, kSteps * kStep, top + 23, end);
}

// The mean distances between runs of `group` kernels in the given order, row by row.
std::vector<double> cell_means(const Comparison& comparison,
                               const std::vector<std::uint32_t>& order, std::size_t group,
                               std::size_t cells) {
  std::vector<double> means(cells * cells);
  const auto size_of = [&](std::size_t cell) {
    return std::min(group, order.size() - cell * group);
  };
  for (std::size_t row = 0; row < order.size(); ++row) {
    for (std::size_t column = 0; column < order.size(); ++column) {
      means[row / group * cells + column / group] +=
          comparison.distances.at(order[row], order[column]) /
          (size_of(row / group) * size_of(column / group));
    }
  }
  return means;
}

// In units of one kernel. The cells of one shade are one path, which keeps a large map small.
std::string shaded_cells(const std::vector<double>& means, std::size_t group, std::size_t cells,
                         double end) {
  std::map<std::string, std::string> paths;
  for (std::size_t at = 0; at < means.size(); ++at) {
    paths[shade(means[at] / end)] +=
        fmt::format("M{0} {1}h{2}v{2}h-{2}z", at % cells * group, at / cells * group, group);
  }
  std::string svg;
  for (const auto& [fill, path] : paths) svg += fmt::format("<path {} d='{}'/>\n", fill, path);
  return svg;
}

// In the same units.
std::string cluster_outlines(const Comparison& comparison, const std::vector<std::uint32_t>& order,
                             double kernel_side) {
  const std::vector<std::size_t> clusters = cluster_of_each(comparison);
  const std::string pen =
      fmt::format("fill='none' stroke='#d55e00' stroke-width='{:g}'", 1.5 / kernel_side);
  std::string svg;
  for (std::size_t first = 0, size = 0; first < order.size(); first += size) {
    size = comparison.clusters[clusters[order[first]]].members.size();
    if (size > 1) svg += svg_rectangle(first, first, size, size, pen);
  }
  return svg;
}

}  // namespace

std::string dendrogram_svg(const Comparison& comparison) {
  struct Node {
    double x = 0;
    double y = 0;
    const char* colour = kGrey;
  };
  const similarity::Dendrogram& tree = comparison.dendrogram;
  const std::vector<std::string> labels = kernel_labels(comparison.corpus.kernels, kLabelWidth);
  const std::vector<std::size_t> clusters = cluster_of_each(comparison);
  const double left = kMargin + width_of(labels) + 6;
  const double top = kTitleHeight + 24;
  const double bottom = top + kRow * labels.size();
  const double end = scale_end(comparison, tree.empty() ? 0 : tree.back().height);

  std::string svg = axis(left, kTreeWidth, top - 8, end) + axis(left, kTreeWidth, bottom + 14, end);
  std::vector<Node> nodes(labels.size());
  std::size_t colours_used = 0;
  const similarity::Cluster* previous = nullptr;
  double y = top + kRow / 2;
  for (const std::uint32_t kernel : similarity::leaf_order(tree)) {
    const similarity::Cluster& cluster = comparison.clusters[clusters[kernel]];
    const bool alone = cluster.members.size() == 1;
    colours_used += !alone && &cluster != previous ? 1 : 0;
    previous = &cluster;
    nodes[kernel] = {left, y,
                     alone ? kGrey : kClusterColours[(colours_used - 1) % kClusterColours.size()]};
    const bool bold = !alone && cluster.representative == kernel;
    svg += svg_text(left - 6, y + 4, labels[kernel],
                    bold ? R"(text-anchor="end" font-weight="bold")" : R"(text-anchor="end")");
    y += kRow;
  }
  const std::size_t merges_in_clusters = labels.size() - comparison.clusters.size();
  for (std::size_t index = 0; index < tree.size(); ++index) {
    const Node one = nodes[tree[index].left];
    const Node other = nodes[tree[index].right];
    nodes.push_back({left + kTreeWidth * tree[index].height / end, (one.y + other.y) / 2,
                     index < merges_in_clusters ? one.colour : kGrey});
    svg += fmt::format(
        "<path d=\"M{:.1f} {:.1f}H{:.1f}V{:.1f}H{:.1f}\" fill=\"none\" stroke=\"{}\" "
        "stroke-width=\"1.5\"/>\n",
        one.x, one.y, nodes.back().x, other.y, other.x, nodes.back().colour);
  }
  svg += fmt::format(
      "<path d=\"M{:.1f} {:.1f}V{:.1f}\" stroke=\"currentColor\" stroke-dasharray=\"4 4\"/>\n",
      left + kTreeWidth * std::min(comparison.cut_height / end, 1.0), top, bottom);
  return picture(comparison, left + kTreeWidth + 2 * kMargin, bottom + 14 + kMargin,
                 "Average linkage, cut at the dashed line. Representatives are bold.", svg);
}

std::string heat_map_svg(const Comparison& comparison) {
  const std::vector<std::uint32_t> order = similarity::leaf_order(comparison.dendrogram);
  const bool labelled = order.size() <= kMaxLabelled;
  const std::size_t group = (order.size() + kMaxCells - 1) / kMaxCells;
  const std::size_t cells = (order.size() + group - 1) / group;
  const double side = labelled ? kRow : std::floor(kUnlabelledSide / cells);
  const std::vector<std::string> labels =
      labelled ? kernel_labels(comparison.corpus.kernels, kLabelWidth) : std::vector<std::string>();
  const double left = std::ceil(kMargin + width_of(labels) + 6);
  const double top = kTitleHeight + 40;
  const double bottom = top + side * cells;

  const std::vector<double> means = cell_means(comparison, order, group, cells);
  const double end = scale_end(comparison, std::ranges::max(means));
  // A page's cursor finds the kernels by data-order.
  std::string svg = fmt::format(
      "<g shape-rendering='crispEdges'>\n{}<g transform='translate({} {}) scale({})' "
      "data-order='{}'>\n{}{}</g></g>\n",
      legend(kMargin + 4, kTitleHeight, end), left, top, side / group, fmt::join(order, " "),
      shaded_cells(means, group, cells, end), cluster_outlines(comparison, order, side / group));
  for (std::size_t index = 0; index < labels.size(); ++index) {
    const double middle = (index + 0.5) * side + 4;
    svg += svg_text(left - 6, top + middle, labels[order[index]], R"(text-anchor="end")");
    svg += svg_text(-bottom - 6, left + middle, labels[order[index]],
                    R"svg(text-anchor="end" transform="rotate(-90)")svg");
  }
  const std::string caption =
      "Dark is alike, and clusters are outlined." +
      (group > 1 ? fmt::format(" A cell is the mean of {0} x {0} pairs.", group) : std::string());
  return picture(comparison, left + side * cells + kMargin, bottom + width_of(labels) + 6 + kMargin,
                 caption, svg);
}

}  // namespace lanewise::report
