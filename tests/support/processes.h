// Looking at the machine's processes, which include those in containers.
#pragma once

#include <string>
#include <vector>

namespace glovebox::test {

// The ids of the processes whose command line, its words joined by spaces, has `text`.
std::vector<std::string> ProcessesWith(const std::string& text);

// A number from /proc/PID/status, such as "VmRSS" in KiB or "Threads".
int64_t ProcessFigure(int pid, const std::string& name);
int64_t OpenDescriptors(int pid);

// Whether this is the suite `gvisor`, in which that is the runtime of every daemon that names none.
bool UnderGvisor();

// A command that sleeps for a long time, and that can be told from every other.
class Sleeper {
 public:
  Sleeper();
  // For a shell. It is not itself what `Alive` looks for.
  std::string script() const;
  bool Alive() const;
  // Ends the test unless it starts.
  void AwaitStart() const;

 private:
  std::string seconds_;
};

}  // namespace glovebox::test
