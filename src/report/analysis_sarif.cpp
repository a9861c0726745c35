#include <fmt/core.h>

#include <cctype>
#include <filesystem>
#include <set>
#include <tuple>

#include "report/analysis_report.hpp"
#include "report/terminal.hpp"
#include "support/kernel_filter.hpp"

namespace lanewise::report {
namespace {

using findings::Level;

constexpr const char* kSchema =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";
constexpr const char* kRoot = "SRCROOT";

std::string percent_encoded(std::string_view path) {
  std::string uri;
  for (const unsigned char c : path) {
    const bool plain = c < 0x80 && (std::isalnum(c) != 0 ||
                                    std::string_view("/-._~").find(c) != std::string_view::npos);
    uri += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return uri;
}

Json text(std::string_view words) { return Json::object({{"text", words}}); }

// In a result's message, single braces mark arguments.
Json message(std::string_view words) {
  std::string escaped;
  for (const char c : words) {
    if (c == '{' || c == '}') escaped += c;
    escaped += c;
  }
  return text(escaped);
}

// Files below the working directory are relative to it, which is what code-review sites need.
Json location(const Location& where) {
  const std::string path = short_path(where.file);
  const Json artifact = path.starts_with('/')
                            ? Json::object({{"uri", "file://" + percent_encoded(path)}})
                            : Json::object({{"uri", percent_encoded(path)}, {"uriBaseId", kRoot}});
  Json physical = Json::object({{"artifactLocation", artifact}});
  if (where.line != 0) physical["region"] = Json::object({{"startLine", where.line}});
  return Json::object({{"physicalLocation", physical}});
}

const char* level_name(Level level) { return level == Level::warning ? "warning" : "note"; }

Json driver(std::string_view version) {
  Json rules = Json::array();
  for (const findings::RuleInfo& rule : findings::kRules) {
    Json entry =
        Json::object({{"id", rule.id},
                      {"shortDescription", text(rule.summary)},
                      {"defaultConfiguration", Json::object({{"level", level_name(rule.level)}})}});
    if (!rule.advice.empty()) entry["help"] = text(rule.advice);
    rules.push_back(std::move(entry));
  }
  return Json::object({{"name", "lanewise"}, {"version", version}, {"rules", rules}});
}

Json result(const findings::StaticFinding& finding, const std::string& kernel) {
  Json place = location(finding.line);
  place["logicalLocations"].push_back(Json::object(
      {{"name", plain_name(kernel)}, {"decoratedName", kernel}, {"kind", "function"}}));
  const std::string seen = finding.observation.empty() ? "" : "; observed: " + finding.observation;
  Json entry = Json::object({{"ruleId", info(finding.rule).id},
                             {"ruleIndex", static_cast<int>(finding.rule)},
                             {"level", level_name(finding.level)},
                             {"message", message(finding.message + seen)},
                             {"locations", Json::array({place})}});
  if (finding.notes.empty()) return entry;
  Json flow;
  for (const findings::Note& note : finding.notes) {
    Json step = location(note.where);
    step["message"] = message(note.text);
    flow["locations"].push_back(Json::object({{"location", step}}));
  }
  entry["codeFlows"].push_back(Json::object({{"threadFlows", Json::array({flow})}}));
  return entry;
}

}  // namespace

Json sarif_document(std::span<const findings::KernelAnalysis> kernels,
                    std::span<const std::string> errors, bool with_asides,
                    std::string_view version) {
  Json results = Json::array();
  std::set<std::tuple<std::string, std::uint32_t, std::string>> told;
  for (const findings::KernelAnalysis& kernel : kernels) {
    for (const findings::StaticFinding& finding : kernel.findings) {
      if (finding.level == Level::aside && !with_asides) continue;
      if (!told.emplace(finding.line.file, finding.line.line, finding.message).second) continue;
      results.push_back(result(finding, kernel.verdicts.name()));
    }
  }
  Json invocation = Json::object({{"executionSuccessful", errors.empty()}});
  for (const std::string& error : errors) {
    invocation["toolExecutionNotifications"].push_back(
        Json::object({{"level", "error"}, {"message", message(error)}}));
  }
  const std::string root =
      "file://" + percent_encoded((std::filesystem::current_path() / "").string());
  const Json run =
      Json::object({{"tool", Json::object({{"driver", driver(version)}})},
                    {"invocations", Json::array({invocation})},
                    {"originalUriBaseIds", Json::object({{kRoot, Json::object({{"uri", root}})}})},
                    {"results", results}});
  return Json::object({{"$schema", kSchema}, {"version", "2.1.0"}, {"runs", Json::array({run})}});
}

}  // namespace lanewise::report
