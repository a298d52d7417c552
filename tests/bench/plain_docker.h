// The baselines: Docker's own program and API, on the engine that the daemon uses.
#pragma once

#include "tests/support/daemon.h"

namespace glovebox::test {

// `docker run --rm`, as confined as its flags can make a command. It must exit with 0. Returns
// the stdout that `output` has not taken.
std::string DockerRun(const std::vector<std::string>& argv, const std::string& image = DevImage(),
                      const ByteSink& output = nullptr);

// One such container that stays, with 10 KiB in /tmp/file. It prints as much for each line of
// stdin.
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
  // Sends such a line on an open attach stream, and waits for the answer.
  absl::Status ReadByAttach();

 private:
  const std::string name_;
  engine::Attachment attached_;
};

}  // namespace glovebox::test
