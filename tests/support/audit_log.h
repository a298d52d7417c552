// A job's audit log, for a test to look through.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "tests/support/sandbox.h"

namespace glovebox::test {

inline std::string AuditText(client::Client& client, const std::string& session_id) {
  v1::ExportAuditRequest request;
  request.set_session_id(session_id);
  std::string text;
  Must(client.ExportAudit(request, [&](absl::string_view part) {
    absl::StrAppend(&text, part);
    return absl::OkStatus();
  }));
  return text;
}

// Those whose `event`, or for a call whose `method`, is `name`.
inline std::vector<nlohmann::json> Records(const std::string& text, const std::string& name) {
  std::vector<nlohmann::json> records;
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    nlohmann::json record = nlohmann::json::parse(line.begin(), line.end());
    if (record.at("event") == name || (record.at("event") == "call" && record.at("method") == name))
      records.push_back(record);
  }
  return records;
}

}  // namespace glovebox::test
