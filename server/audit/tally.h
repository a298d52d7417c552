// What a log says of a job's commands. It is exact where the state file may be a second behind.
#pragma once

#include <map>
#include <string>

#include "absl/time/time.h"
#include "server/audit/log.h"

namespace glovebox::audit {

struct Tally {
  uint64_t commands = 0;
  absl::Duration cpu_time;
  uint64_t output_bytes = 0;
  std::map<std::string, std::string> unfinished;  // Each such command's session, by its id.
};

// Of the records from the byte `start` on.
absl::StatusOr<Tally> TallyCommands(const Log& log, int64_t start);

}  // namespace glovebox::audit
