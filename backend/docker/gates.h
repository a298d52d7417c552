// Judging what was observed of the engine, and turning findings into a verdict.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backend/engine/engine.h"
#include "backend/sandbox/waivers.h"
#include "glovebox/v1/sessions.pb.h"

namespace glovebox::docker {

struct Finding {
  std::string name;
  bool passed = false;
  std::string observed;
  std::string fix;
  std::optional<Waiver> waiver = std::nullopt;
};

std::vector<Finding> JudgeEngine(const engine::EngineInfo& info);

// Which of the limits memory, swap, cpu and pids the engine can be asked for.
std::set<std::string> SettableLimits(const engine::EngineInfo& info);

v1::Gate ToGate(const Finding& finding, const Waivers& waivers);

// GATE_FAILED for the first finding that neither passed nor is waived.
absl::Status Verdict(const std::vector<Finding>& findings, const Waivers& waivers);

}  // namespace glovebox::docker
