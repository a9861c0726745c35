#include "report/html/graph_layout.hpp"

#include <fmt/core.h>

#include <cmath>
#include <sstream>

#include "report/graphviz.hpp"

namespace lanewise::report {
namespace {

constexpr double kPixelsPerInch = 72;
constexpr int kBoxWidth = 168;
constexpr int kBoxHeight = 40;

// The limits keep a graph of a thousand nodes to seconds.
std::string dot_text(const graph::Graph& edges) {
  std::string text = fmt::format(
      "digraph {{\ngraph [nslimit=5, mclimit=0.5, ranksep=0.42, nodesep=0.3];\n"
      "node [shape=box, fixedsize=true, label=\"\", width={}, height={}];\n"
      "edge [arrowhead=none];\n",
      kBoxWidth / kPixelsPerInch, kBoxHeight / kPixelsPerInch);
  for (graph::Node node = 0; node < edges.size(); ++node) text += fmt::format("{};\n", node);
  for (graph::Node node = 0; node < edges.size(); ++node) {
    for (const graph::Node next : edges[node]) text += fmt::format("{} -> {};\n", node, next);
  }
  return text + "}\n";
}

// One graph of the format "plain", whose lengths are inches from the bottom left.
Json read_layout(std::istream& lines, std::size_t node_count) {
  Json layout =
      Json::object({{"box", Json::array({kBoxWidth, kBoxHeight})}, {"edges", Json::array()}});
  Json::Array nodes(node_count);
  double height = 0;
  const auto pixels = [](double inches) { return std::lround(inches * kPixelsPerInch); };
  for (std::string line; std::getline(lines, line) && line != "stop";) {
    std::istringstream words(line);
    const auto number = [&] {
      double value = 0;
      words >> value;
      return value;
    };
    const auto point = [&] { return Json::array({pixels(number()), pixels(height - number())}); };
    std::string kind;
    words >> kind;
    const auto first = static_cast<std::size_t>(number());
    if (kind == "graph") {
      const double width = number();
      height = number();
      layout["size"] = Json::array({pixels(width), pixels(height)});
    } else if (kind == "node") {
      nodes.at(first) = point();
    } else if (kind == "edge") {
      Json edge = Json::object({{"from", first}, {"to", std::lround(number())}});
      for (auto left = std::lround(number()); left > 0; --left) edge["points"].push_back(point());
      layout["edges"].push_back(std::move(edge));
    }
  }
  layout["nodes"] = Json::array(std::move(nodes));
  return layout;
}

}  // namespace

std::vector<Json> lay_out(std::span<const graph::Graph> graphs) {
  if (graphs.empty()) return {};
  std::string text;
  for (const graph::Graph& edges : graphs) text += dot_text(edges);
  std::istringstream lines(run_dot(text, "plain"));
  std::vector<Json> layouts;
  layouts.reserve(graphs.size());
  for (const graph::Graph& edges : graphs) layouts.push_back(read_layout(lines, edges.size()));
  return layouts;
}

}  // namespace lanewise::report
