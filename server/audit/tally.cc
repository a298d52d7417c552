#include "server/audit/tally.h"

#include <nlohmann/json.hpp>

namespace glovebox::audit {

absl::StatusOr<Tally> TallyCommands(const Log& log, int64_t start) {
  Tally tally;
  AuditLines lines([&](absl::string_view line, uint64_t /*number*/) {
    try {
      const auto record = nlohmann::json::parse(line.begin(), line.end());
      if (record.at("event") == "command_started") {
        tally.unfinished[record.at("command_id")] = record.at("sandbox_id");
        ++tally.commands;
      } else if (record.at("event") == "command_finished") {
        tally.unfinished.erase(record.at("command_id").get<std::string>());
        if (!record.value("ran", true) && tally.commands > 0) --tally.commands;
        tally.cpu_time += absl::Microseconds(record.value("cpu_us", int64_t{0}));
        for (const char* key : {"stdout_bytes", "stderr_bytes"})
          tally.output_bytes += record.value(key, uint64_t{0});
      }
    } catch (const nlohmann::json::exception&) {
      // A damaged line is for `audit verify` to report, and must not cost the job its sessions.
    }
    return absl::OkStatus();
  });
  GB_RETURN_IF_ERROR(
      log.Read(start, log.size(), [&](absl::string_view bytes) { return lines.Add(bytes); }));
  return tally;
}

}  // namespace glovebox::audit
