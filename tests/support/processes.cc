#include "tests/support/processes.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/match.h"
#include "backend/base/digest.h"
#include "tests/support/sandbox.h"

namespace glovebox::test {

std::vector<std::string> ProcessesWith(const std::string& text) {
  std::vector<std::string> pids;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    std::string words = ReadFile(entry.path() / "cmdline").value_or("");
    std::replace(words.begin(), words.end(), '\0', ' ');
    if (absl::StrContains(words, text)) pids.push_back(entry.path().filename());
  }
  return pids;
}

int64_t ProcessFigure(int pid, const std::string& name) {
  const std::string status = Must(ReadFile(absl::StrCat("/proc/", pid, "/status")));
  return std::stoll(status.substr(status.find("\n" + name + ":") + name.size() + 2));
}

int64_t OpenDescriptors(int pid) {
  return std::distance(std::filesystem::directory_iterator(absl::StrCat("/proc/", pid, "/fd")), {});
}

Sleeper::Sleeper() : seconds_(absl::StrCat(100'000'000 + std::stoul(RandomHex(6), nullptr, 16))) {}

bool UnderGvisor() { return std::getenv("GLOVEBOX_TEST_RUNTIME") != nullptr; }

// The host cannot see gVisor's processes, but it can see that a file of theirs keeps growing.
std::string Sleeper::script() const {
  return UnderGvisor() ? "sh -c 'while :; do echo; sleep 0.05; done' > /tmp/" + seconds_
                       : "sleep $((" + seconds_ + "))";
}

bool Sleeper::Alive() const {
  if (!UnderGvisor()) return !ProcessesWith("sleep " + seconds_).empty();
  namespace fs = std::filesystem;
  for (const std::string& pid : ProcessesWith("runsc-sandbox")) {
    std::error_code gone;
    for (fs::directory_iterator fd("/proc/" + pid + "/fd", gone);
         !gone && fd != fs::directory_iterator(); fd.increment(gone)) {
      if (fs::read_symlink(*fd, gone).filename() != seconds_) continue;
      const uintmax_t before = fs::file_size(*fd, gone);
      if (Eventually([&] { return fs::file_size(*fd, gone) != before || gone; }, 3) && !gone)
        return true;
    }
  }
  return false;
}

void Sleeper::AwaitStart() const {
  REQUIRE(Eventually([&] { return Alive(); }));
}

}  // namespace glovebox::test
