// What the tests of real projects share. A failure ends the test.
#pragma once

#include <nlohmann/json.hpp>

#include "tests/support/daemon.h"

namespace glovebox::test {

using Strings = std::vector<std::string>;

// It allows adding, preparing and provisioning.
Daemon& ProjectDaemon();
// The pin of an image with pip, npm, a C compiler, curl, BusyBox and musl, loaded into that daemon.
const std::string& ProjectImage();

// The trimmed stdout of a `glovebox` command that must succeed.
std::string Ok(const Strings& arguments, const std::string& input = "");
std::string Sh(const std::string& id, const std::string& script);

// Closes it at the end of the test.
struct OpenSession {
  explicit OpenSession(std::string session_id) : id(std::move(session_id)) {}
  OpenSession(const OpenSession&) = delete;
  OpenSession& operator=(const OpenSession&) = delete;
  ~OpenSession() { ProjectDaemon().client().CloseSession(id).IgnoreError(); }
  const std::string id;
};

// The registries and the name server of network.py, and projects of `packages` packages.
class World {
 public:
  explicit World(int packages = 0);

  std::string At(const std::string& path) const { return folder_.path() + "/" + path; }
  // "python" or "node".
  Files Project(const std::string& kind) const;
  // Writes the recipe for that kind, which installs from the mirror, after `more`. Returns its
  // path.
  std::string Recipe(const std::string& kind, const std::string& more = "") const;
  // Runs `glovebox` in a network namespace that has only this world.
  ProcessResult Cli(Strings arguments) const;
  // As network.py records it, of the last run.
  nlohmann::json Seen() const;

 private:
  TempFolder folder_;
};

}  // namespace glovebox::test
