// Two panels over the rank counts: time against perfect scaling, and how the time divides.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "report/scaling.hpp"
#include "report/svg.hpp"
#include "support/text.hpp"

namespace lanewise::report {
namespace {

constexpr double kTop = 70;
constexpr double kHeight = 260;
constexpr double kWidth = 340;
constexpr double kTimeLeft = 80;
constexpr double kShareLeft = 510;
constexpr double kShortestSeconds = 1e-9;
constexpr std::string_view kCentred = "text-anchor='middle'";

struct Part {
  const char* name;
  const char* colour;
  double mpi::Run::* seconds;
};
constexpr std::array<Part, 3> kParts{{{"computation", "#0072b2", &mpi::Run::compute},
                                      {"communication", "#e69f00", &mpi::Run::communication},
                                      {"waiting", "#999999", &mpi::Run::waiting}}};

std::string grid_line(double left, double y, std::string_view text) {
  return fmt::format("<path d='M{} {:.1f}h{}' stroke='currentColor' opacity='0.133'/>\n", left, y,
                     kWidth) +
         svg_text(left - 6, y + 4, text, "text-anchor='end'");
}

std::string heading(double left, std::string_view text) {
  return svg_text(left, kTop - 14, text, "font-weight='bold'") +
         svg_text(left + kWidth / 2, kTop + kHeight + 36, "ranks", kCentred);
}

std::string time_panel(const mpi::Prediction& prediction, bool weak) {
  const std::vector<mpi::Run>& runs = prediction.runs;
  const auto ideal = [&](const mpi::Run& run) {
    return runs.front().seconds * (weak ? 1 : static_cast<double>(runs.front().ranks) / run.ranks);
  };
  const auto decade = [](double seconds) {
    return std::log10(std::max(seconds, kShortestSeconds));
  };
  const auto [fastest, slowest] = std::ranges::minmax(runs, {}, &mpi::Run::seconds);
  const int low =
      static_cast<int>(std::floor(decade(std::min(fastest.seconds, ideal(runs.back())))));
  const int high = std::max(static_cast<int>(std::ceil(decade(slowest.seconds))), low + 1);
  const double span = std::log(static_cast<double>(runs.back().ranks) / runs.front().ranks);
  const auto x = [&](const mpi::Run& run) {
    return kTimeLeft +
           kWidth *
               (span > 0
                    ? 0.05 +
                          0.9 * std::log(static_cast<double>(run.ranks) / runs.front().ranks) / span
                    : 0.5);
  };
  const auto y = [&](double seconds) {
    return kTop + kHeight * (high - decade(seconds)) / (high - low);
  };

  std::string svg = heading(kTimeLeft, "Predicted time (dashed: perfect scaling)");
  for (int power = low; power <= high; ++power)
    svg += grid_line(kTimeLeft, y(std::pow(10, power)), spelled_seconds(std::pow(10, power)));
  std::string predicted;
  std::string perfect;
  for (const mpi::Run& run : runs) {
    predicted += fmt::format("{:.1f},{:.1f} ", x(run), y(run.seconds));
    perfect += fmt::format("{:.1f},{:.1f} ", x(run), y(ideal(run)));
    svg += fmt::format(
        "<circle cx='{:.1f}' cy='{:.1f}' r='4' fill='{}'><title>{}: {}</title></circle>\n", x(run),
        y(run.seconds), kParts[0].colour, counted(run.ranks, "rank"), spelled_seconds(run.seconds));
    svg += svg_text(x(run), kTop + kHeight + 18, std::to_string(run.ranks), kCentred);
    if (run.ranks != prediction.last_paying) continue;
    svg += fmt::format("<path d='M{:.1f} {}v{}' stroke='#d55e00'/>\n", x(run), kTop, kHeight);
    const bool on_right = x(run) > kTimeLeft + kWidth / 2;
    svg += svg_text(x(run) + (on_right ? -5 : 5), kTop + 14, "more ranks stop paying",
                    on_right ? "fill='#d55e00' text-anchor='end'" : "fill='#d55e00'");
  }
  return svg + fmt::format(
                   "<polyline points='{}' fill='none' stroke='currentColor' opacity='0.6' "
                   "stroke-dasharray='5 4'/>\n"
                   "<polyline points='{}' fill='none' stroke='{}' stroke-width='2'/>\n",
                   perfect, predicted, kParts[0].colour);
}

std::string share_panel(const std::vector<mpi::Run>& runs) {
  std::string svg = heading(kShareLeft, "Share of the time");
  for (int quarter = 0; quarter <= 4; ++quarter)
    svg +=
        grid_line(kShareLeft, kTop + kHeight * (4 - quarter) / 4, fmt::format("{}%", 25 * quarter));
  const double slot = kWidth / static_cast<double>(runs.size());
  double left = kShareLeft;
  for (const mpi::Run& run : runs) {
    double top = kTop + kHeight;
    for (const Part& part : kParts) {
      const double height = kHeight * run.*part.seconds / std::max(run.seconds, kShortestSeconds);
      top -= height;
      svg += svg_rectangle(
          left + 0.15 * slot, top, 0.7 * slot, height, fmt::format("fill='{}'", part.colour),
          fmt::format("<title>{}: {}</title>", part.name, spelled_seconds(run.*part.seconds)));
    }
    svg += svg_text(left + slot / 2, kTop + kHeight + 18, std::to_string(run.ranks), kCentred);
    left += slot;
  }
  left = kShareLeft;
  for (const Part& part : kParts) {
    svg += svg_rectangle(left, kTop + kHeight + 48, 10, 10, fmt::format("fill='{}'", part.colour)) +
           svg_text(left + 15, kTop + kHeight + 57, part.name);
    left += 125;
  }
  return svg;
}

}  // namespace

std::string scaling_plot(const mpi::PredictionRequest& request, const mpi::Prediction& prediction) {
  const std::string title = fmt::format("{} on {}", request.command.front(), request.machine.name);
  return svg_picture(880, 400, "font-family='sans-serif' font-size='12'",
                     svg_text(20, 26, shorten(printable(title), 100), "font-size='15'") +
                         time_panel(prediction, request.weak) + share_panel(prediction.runs));
}

}  // namespace lanewise::report
