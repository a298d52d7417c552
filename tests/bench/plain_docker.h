// The baselines: Docker's own program and API, on the engine that the daemon uses.
#pragma once

#include "tests/support/daemon.h"

namespace glovebox::test {

// `docker run --rm`, as confined as its flags can make a command. It must exit with 0.
void DockerRun(const std::vector<std::string>& argv, const std::string& image = DevImage(),
               const ByteSink& output = nullptr);

// One such container that stays, with 10 KiB in /tmp/file.
class LiveContainer {
 public:
  LiveContainer();
  LiveContainer(const LiveContainer&) = delete;
  LiveContainer& operator=(const LiveContainer&) = delete;
  ~LiveContainer();

  // `docker exec`. Returns its stdout.
  std::string Exec(const std::vector<std::string>& argv) const;
  // The three calls that `docker exec true` makes.
  void ExecByApi() const;

 private:
  const std::string name_;
};

}  // namespace glovebox::test
