// One try at one job, as a run of `glovebox run`, and what came of it.
#pragma once

#include "backend/base/deadline.h"
#include "client/batch/job_list.h"
#include "client/lib/client.h"

namespace glovebox::batch {

enum class Verdict {
  kPassed,
  kFailed,          // The command's own doing, a timeout included.
  kRefused,         // The job cannot run as it is written.
  kInfrastructure,  // Another try may do better.
};
const char* NameOf(Verdict verdict);

struct Outcome {
  Verdict verdict = Verdict::kInfrastructure;
  absl::Status error = {};        // Unless it passed or failed.
  v1::ExecResponse result = {};   // If it did.
  absl::Status patch_error = {};  // Likewise, if it left what no patch can hold.
  std::string audit_head = {};
};

Outcome OutcomeOf(const absl::Status& error);

struct Place {
  client::Endpoint endpoint;
  std::string image;    // A pin, or empty for the default.
  bool shared = false;  // The daemon outlasts the job.
};

// Runs `program`, with relative paths starting from the open folder `from`. It writes patch,
// audit.jsonl, glovebox.log, stdout and stderr in `folder`, which is absolute. When `stop` passes,
// or this process dies, it closes its session and ends.
Outcome Attempt(const std::string& program, const Job& job, const Place& place, int from,
                const std::string& folder, const Deadline& stop);

}  // namespace glovebox::batch
