// glovebox-toolbox: PID 1 of a session's files, store or import container. It answers requests on
// stdin until the daemon hangs up, and runs nothing from the workspace.
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "absl/strings/numbers.h"
#include "backend/toolbox/dispatcher.h"
#include "backend/wire/frames.h"
#include "backend/wire/observe.h"

namespace glovebox::toolbox {
namespace {

// /tmp is emptied when its last mount goes. So if the daemon has died, this container stays until
// the next daemon has started another, or the reaper removes it.
[[noreturn]] void KeepMounts() {
  while (true) pause();
}

absl::Status Serve(absl::string_view role, absl::string_view memory,
                   const std::string& mount_point) {
  rlimit data{};
  if ((role != "files" && role != "store" && role != "import") ||
      !absl::SimpleAtoi(memory, &data.rlim_cur)) {
    return Error(Reason::kBadRequest,
                 "usage: glovebox-toolbox files|store|import MEMORY_BYTES MOUNT_POINT");
  }
  const bool store = role != "files";
  if (store) {
    // A hostile pack meets this cap even where no cgroup limit is in force.
    data.rlim_max = data.rlim_cur;
    setrlimit(RLIMIT_DATA, &data);
    // Not /tmp, which commands can write to.
    setenv("TMPDIR", kStorePath, 1);
  }
  if (role == "store") repo::TrustStoredObjects();
  umask(022);
  GB_RETURN_IF_ERROR(wire::SendHello());
  Roots roots;
  for (const char* path : {kWorkspacePath, kTmpPath}) {
    GB_ASSIGN_OR_RETURN(roots[path], Open(path, O_PATH | O_DIRECTORY));
  }
  // Absolute symlinks in the workspace use the name that commands know it by.
  GB_ASSIGN_OR_RETURN(roots[mount_point], Open(kWorkspacePath, O_PATH | O_DIRECTORY));
  Dispatcher dispatcher(std::move(roots),
                        store ? std::optional<std::string>(kStorePath) : std::nullopt);
  wire::FrameReader reader;
  while (true) {
    GB_ASSIGN_OR_RETURN(const std::optional<wire::Frame> frame, ReadFrame(STDIN_FILENO, reader));
    if (!frame) KeepMounts();
    wire::Request request;
    if (frame->type != wire::FrameType::kRequest || !request.ParseFromString(frame->payload)) {
      return Error(Reason::kInternal, "a frame is not a request");
    }
    const std::string response = dispatcher.Handle(request).SerializeAsString();
    if (!WriteAll(STDOUT_FILENO, EncodeFrame(wire::FrameType::kResponse, response)).ok())
      KeepMounts();
  }
}

}  // namespace
}  // namespace glovebox::toolbox

int main(int argc, char** argv) {
  const absl::Status status = argc == 4 ? glovebox::toolbox::Serve(argv[1], argv[2], argv[3])
                                        : glovebox::toolbox::Serve("", "", "");
  glovebox::WriteAll(STDERR_FILENO, absl::StrCat("glovebox-toolbox: ", status.message(), "\n"))
      .IgnoreError();
  return 1;
}
